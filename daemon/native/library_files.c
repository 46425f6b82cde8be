#include "native/library_files.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/elf_file.h"
#include "process/mapped_file.h"
#include "process/procfs.h"
#include "process/shortage.h"
#include "process/worker_channel.h"

#define DEBUG_DIRECTORY "/usr/lib/debug/.build-id"
#define MAX_COPY_SIZE   (80U << 20)
#define CHUNK_SIZE      65536

enum {
    HANDLE,
    COPY,
    DEBUG_COPY,
};

struct copying {
    int from;
    int to;
    uint64_t room;
    char *build_id;
    bool has_symbols;
};

static void copy_range(struct copying *copying, uint64_t offset, uint64_t size)
{
    char chunk[CHUNK_SIZE];

    if (size > copying->room)
        return;
    copying->room -= size;
    for (uint64_t done = 0; done < size; done += sizeof(chunk)) {
        const off_t at = (off_t)(offset + done);
        const ssize_t got = pread(copying->from, chunk, MIN(size - done, sizeof(chunk)), at);

        if (got <= 0 || pwrite(copying->to, chunk, (size_t)got, at) != got)
            return;
    }
}

static void copy_tables(struct copying *copying, const struct elf_file *file)
{
    Elf *elf = elf_file_handle(file);
    const Elf_Scn *frames = elf_file_find_section(file, ".eh_frame");
    const Elf_Scn *index = elf_file_find_section(file, ".eh_frame_hdr");
    GElf_Ehdr header;
    GElf_Shdr section;

    if (!gelf_getehdr(elf, &header))
        return;
    copy_range(copying, 0, sizeof(header));
    copy_range(copying, header.e_phoff, header.e_phnum * sizeof(GElf_Phdr));
    copy_range(copying, header.e_shoff, header.e_shnum * sizeof(GElf_Shdr));
    for (Elf_Scn *at = NULL; (at = elf_nextscn(elf, at)) && gelf_getshdr(at, &section);) {
        if (section.sh_size <= ELF_MAX_TABLE_SIZE &&
            (at == frames || at == index || section.sh_type == SHT_SYMTAB ||
             section.sh_type == SHT_DYNSYM || section.sh_type == SHT_STRTAB ||
             section.sh_type == SHT_NOTE))
            copy_range(copying, section.sh_offset, section.sh_size);
    }
}

// If a build id is set, it copies only a file that has that one.
static void copy_file(int fd, void *data)
{
    struct copying *copying = data;
    g_autoptr(elf_file_t) file = elf_file_open(fd);
    g_autofree char *build_id = file ? elf_file_build_id(file) : NULL;

    if (!file || (copying->build_id && g_strcmp0(build_id, copying->build_id) != 0))
        return;
    if (!copying->build_id)
        copying->build_id = g_steal_pointer(&build_id);
    copying->has_symbols = elf_file_find_section(file, ".symtab") != NULL;
    copying->from = fd;
    copying->room = MAX_COPY_SIZE;
    copying->to = memfd_create("library", MFD_CLOEXEC);
    if (copying->to >= 0 && ftruncate(copying->to, lseek(fd, 0, SEEK_END)) == 0)
        copy_tables(copying, file);
}

static int copy_debug_file(pid_t pid, char *build_id)
{
    g_autofree char *path =
        g_strdup_printf(DEBUG_DIRECTORY "/%.2s/%s.debug", build_id, build_id + 2);
    g_auto(found_file_t) file = FOUND_FILE_NONE;
    struct copying copying = {.to = -1, .build_id = build_id};

    if (found_file_in_root(&file, pid, path))
        found_file_read(&file, copy_file, &copying);
    return copying.to;
}

// Every process has the same as ours.
static int open_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    const int fd = header ? memfd_create("vdso", MFD_CLOEXEC) : -1;

    if (fd >= 0) {
        g_autoptr(GBytes) image = g_bytes_new_static(
            header, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
        file_write_all(fd, image);
    }
    return fd;
}

// The reply is whether the answer is final.
static void work(const void *request, void *reply, int files[WORKER_MAX_FILES])
{
    const struct mapping_message *message = request;
    const struct mapping mapping = mapping_message_read(message);
    const unsigned mark = shortage_mark();
    struct found_file file = FOUND_FILE_NONE;
    struct copying copying = {.to = -1};

    if (!mapping.inode) {
        const int vdso = open_vdso();
        copy_file(vdso, &copying);
        close(vdso);
    } else if (found_file_of_mapping(&file, message->pid, &mapping)) {
        found_file_read(&file, copy_file, &copying);
    }
    *(bool *)reply = copying.to >= 0 || (!shortage_since(mark) && procfs_is_alive(message->pid));
    files[HANDLE] = file.handle;
    files[COPY] = copying.to;
    if (copying.build_id && !copying.has_symbols) {
        files[DEBUG_COPY] = copy_debug_file(message->pid, copying.build_id);
        if (files[DEBUG_COPY] < 0)
            files[DEBUG_COPY] = copy_debug_file(getpid(), copying.build_id);
    }
    g_free(copying.build_id);
}

bool library_files_fetch(struct library_files *files, pid_t pid, const struct mapping *mapping)
{
    static const struct worker_job job = {work, sizeof(struct mapping_message), sizeof(bool),
                                          .limit_ns = NS_PER_SECOND};
    struct mapping_message message;
    int received[WORKER_MAX_FILES];
    bool is_final = false;

    mapping_message_fill(&message, pid, mapping);
    workers_call(&job, pid, &message, &is_final, received);
    *files = (struct library_files){received[HANDLE], received[COPY], received[DEBUG_COPY]};
    return is_final;
}

void library_files_clear(struct library_files *files)
{
    worker_files_close((int[]){files->handle, files->copy, files->debug_copy});
}
