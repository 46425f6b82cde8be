#include "kernel/uprobes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/file.h"

#define PMU_TYPE_FILE   "/sys/bus/event_source/devices/uprobe/type"
#define SEMAPHORE_SHIFT 32 // in the event's config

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

static bool keep(struct uprobes *uprobes, int fd)
{
    if (fd >= 0)
        uprobes->fds[uprobes->count++] = fd;
    return fd >= 0;
}

static bool read_pmu_type(uint32_t *type)
{
    const int fd = open(PMU_TYPE_FILE, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    g_autoptr(GString) text = file_read_start(fd, sizeof("4294967295"));
    close(fd);
    *type = text && text->len ? (uint32_t)strtoul(text->str, NULL, 10) : UINT32_MAX;
    return true;
}

// libbpf would hold a second descriptor for each, out of the watchdog's reach.
static bool attach_singly(struct uprobes *uprobes, int program_fd, const char *path,
                          const struct uprobe_list *list)
{
    struct perf_event_attr event = {.size = sizeof(event), .uprobe_path = (uintptr_t)path};

    if (!read_pmu_type(&event.type))
        return false;
    for (uint32_t i = 0; i < list->count; i++) {
        event.config = list->semaphores[i] << SEMAPHORE_SHIFT;
        event.probe_offset = list->offsets[i];
        if (!keep(uprobes, (int)syscall(SYS_perf_event_open, &event, list->pid, -1, -1,
                                        PERF_FLAG_FD_CLOEXEC)) ||
            ioctl(uprobes->fds[i], PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
            return false;
    }
    return true;
}

bool uprobes_attach(struct uprobes *uprobes, int program_fd, bool as_multi_link, int file_fd,
                    const struct uprobe_list *list)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file_fd);

    if (as_multi_link ? keep(uprobes, create_multi_link(program_fd, path, list))
                      : attach_singly(uprobes, program_fd, path, list))
        return true;

    const int cause = errno;
    uprobes_detach(uprobes);
    errno = cause;
    return false;
}

void uprobes_detach(struct uprobes *uprobes)
{
    while (uprobes->count > 0)
        close(uprobes->fds[--uprobes->count]);
}
