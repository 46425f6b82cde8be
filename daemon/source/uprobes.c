#include "source/uprobes.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

struct uprobes {
    int multi_link;
    uint32_t count;
    struct bpf_link *links[PROBE_MAX_PLACES];
};

// BPF_LINK_CREATE's argument, which libbpf has no call for before 1.3.
struct multi_link_attributes {
    uint32_t program_fd;
    uint32_t target_fd;
    uint32_t attach_type;
    uint32_t link_flags;
    uint64_t path;
    uint64_t offsets;
    uint64_t semaphores;
    uint64_t cookies;
    uint32_t count;
    uint32_t flags;
    uint32_t pid;
    uint32_t padding;
};

static int create_multi_link(int program_fd, const char *path, const struct uprobe_list *list)
{
    const struct multi_link_attributes attributes = {
        .program_fd = (uint32_t)program_fd,
        .attach_type = UPROBES_MULTI_ATTACH_TYPE,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)list->offsets,
        .semaphores = (uintptr_t)list->semaphores,
        .count = list->count,
        .pid = (uint32_t)list->pid,
    };

    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
}

static int error_of_trial(int program_fd, pid_t pid)
{
    return create_multi_link(program_fd, "/", &(struct uprobe_list){.pid = pid, .count = 1}) < 0
               ? errno
               : 0;
}

// A kernel that has them refuses a directory as a bad file. The first ones filtered by thread, not
// by process, and the change that mended that also made a negative pid invalid.
bool uprobes_have_multi_links(void)
{
    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                       {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBES_MULTI_ATTACH_TYPE);
    const int program_fd = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing,
                                         G_N_ELEMENTS(nothing), &options);

    if (program_fd < 0)
        return false;
    const bool has_them =
        error_of_trial(program_fd, 0) == EBADF && error_of_trial(program_fd, -1) == EINVAL;
    close(program_fd);
    return has_them;
}

static bool attach_singly(struct uprobes *uprobes, const struct bpf_program *program,
                          const char *path, const struct uprobe_list *list)
{
    for (uint32_t i = 0; i < list->count; i++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .ref_ctr_offset = list->semaphores[i]);

        uprobes->links[i] =
            bpf_program__attach_uprobe_opts(program, list->pid, path, list->offsets[i], &options);
        if (!uprobes->links[i])
            return false;
        uprobes->count++;
    }
    return true;
}

struct uprobes *uprobes_attach(const struct bpf_program *program, bool as_multi_link,
                               const struct uprobe_list *list)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", list->file_fd);
    struct uprobes *uprobes = g_new0(struct uprobes, 1);

    uprobes->multi_link =
        as_multi_link ? create_multi_link(bpf_program__fd(program), path, list) : -1;
    if (as_multi_link ? uprobes->multi_link >= 0 : attach_singly(uprobes, program, path, list))
        return uprobes;

    const int cause = errno;
    uprobes_detach(uprobes);
    errno = cause;
    return NULL;
}

void uprobes_detach(struct uprobes *uprobes)
{
    if (!uprobes)
        return;
    if (uprobes->multi_link >= 0)
        close(uprobes->multi_link);
    for (uint32_t i = 0; i < uprobes->count; i++)
        bpf_link__destroy(uprobes->links[i]);
    g_free(uprobes);
}
