#include "process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "process/procfs.h"

// Reads can do without a descriptor, and clients, history and probes cannot. So ours are all in the
// lowest part of the range, and none is taken unless this many at its top are free.
#define RANGE_PARTS       4
#define SPARE_DESCRIPTORS 64

static bool can_spare(int file)
{
    struct pollfd top[SPARE_DESCRIPTORS];
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur < SPARE_DESCRIPTORS ||
        (rlim_t)file >= limit.rlim_cur / RANGE_PARTS)
        return false;
    for (int i = 0; i < SPARE_DESCRIPTORS; i++)
        top[i] = (struct pollfd){.fd = (int)MIN(limit.rlim_cur, INT_MAX) - 1 - i};
    poll(top, SPARE_DESCRIPTORS, 0);
    for (int i = 0; i < SPARE_DESCRIPTORS; i++) {
        if (!(top[i].revents & POLLNVAL))
            return false;
    }
    return true;
}

struct memory memory_open(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/mem", procfs_live_thread(pid));
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file > 0 && can_spare(file))
        return (struct memory){.pid = pid, .file = file};
    if (file >= 0)
        close(file);
    return (struct memory){.pid = pid};
}

void memory_close(struct memory *memory)
{
    if (memory->file)
        close(memory->file);
    memory->file = 0;
}

static ssize_t read_by_pid(pid_t pid, uint64_t address, void *to, size_t size)
{
    const struct iovec local = {to, size};
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    const ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

    if (got >= 0 || errno != ESRCH)
        return got;

    const pid_t thread = procfs_live_thread(pid);
    return thread > 0 ? process_vm_readv(thread, &local, 1, &remote, 1, 0) : -1;
}

static ssize_t read_some(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    if (!memory->file)
        return read_by_pid(memory->pid, address, to, size);

    const ssize_t got = pread(memory->file, to, size, (off_t)address);
    if (got > 0 || size == 0)
        return got;
    errno = got == 0 ? ESRCH : EFAULT;
    return -1;
}

bool memory_read(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    const ssize_t got = read_some(memory, address, to, size);

    if (got >= 0 && (size_t)got != size)
        errno = EFAULT;
    return got >= 0 && (size_t)got == size;
}

size_t memory_read_words(const struct memory *memory, uint64_t address, uint64_t *to, size_t count)
{
    const ssize_t got = read_some(memory, address, to, count * sizeof(*to));

    return got < 0 ? 0 : (size_t)got / sizeof(*to);
}

uint64_t memory_word(const struct memory *memory, uint64_t address)
{
    uint64_t word;

    return memory_read(memory, address, &word, sizeof(word)) ? word : 0;
}

bool memory_holds_text(const struct memory *memory, uint64_t address, const char *text)
{
    char found[64];
    const size_t size = strlen(text) + 1;

    return size <= sizeof(found) && memory_read(memory, address, found, size) &&
           memcmp(found, text, size) == 0;
}
