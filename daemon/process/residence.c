#include "process/residence.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process/procfs.h"
#include "process/stalls.h"

#define PAGE_PRESENT   (UINT64_C(1) << 63)
#define PAGE_OF_FILE   (UINT64_C(1) << 61)
#define PAGE_EXCLUSIVE (UINT64_C(1) << 56)
#define STATM_SIZE     128

struct residence residence_open(const struct memory *memory)
{
    struct residence residence = {memory, -1};
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/pagemap", procfs_live_thread(memory->pid));
    if (stall_enter(stall_subject_of_process(memory->pid))) {
        residence.file = open(path, O_RDONLY | O_CLOEXEC);
        stall_leave();
    }
    return residence;
}

void residence_close(struct residence *residence)
{
    if (residence->file >= 0)
        close(residence->file);
    residence->file = -1;
}

static bool read_entries(const struct residence *residence, uint64_t address, uint64_t *entries,
                         size_t count)
{
    const off_t offset = (off_t)(address / (uint64_t)getpagesize() * sizeof(*entries));
    const size_t size = count * sizeof(*entries);
    const int file = residence->file;
    ssize_t got = -1;
    struct read_work work;

    if (file < 0 || !read_work_begin(&work, residence->memory->account))
        return false;
    if (stall_enter(stall_subject_of_process(residence->memory->pid))) {
        got = pread(file, entries, size, offset);
        stall_leave();
    }
    read_work_end(&work);
    return got == (ssize_t)size;
}

bool residence_count(const struct residence *residence, uint64_t address, size_t pages,
                     struct resident_pages *counts)
{
    uint64_t entries[RESIDENCE_MAX_PAGES] = {0};

    *counts = (struct resident_pages){0};
    if (pages > RESIDENCE_MAX_PAGES || !read_entries(residence, address, entries, pages))
        return false;
    for (size_t i = 0; i < pages; i++) {
        if (!(entries[i] & PAGE_PRESENT))
            continue;
        counts->present++;
        counts->of_files += (entries[i] & PAGE_OF_FILE) != 0;
        counts->private += (entries[i] & (PAGE_OF_FILE | PAGE_EXCLUSIVE)) == PAGE_EXCLUSIVE;
    }
    return true;
}

int64_t residence_size(pid_t pid)
{
    g_autoptr(GString) text = procfs_read(pid, "statm", STATM_SIZE);
    const char *second = text ? strchr(text->str, ' ') : NULL;
    const int64_t pages = second ? g_ascii_strtoll(second, NULL, 10) : 0;

    return pages > 0 ? pages * getpagesize() : -1;
}
