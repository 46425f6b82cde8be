#include "process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

struct memory memory_open(pid_t pid)
{
    char path[32];
    struct rlimit limit;

    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    // Half of the descriptors are left for what cannot do without.
    if (file > 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)file < limit.rlim_cur / 2)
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

static ssize_t read_some(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    const struct iovec local = {to, size};
    const struct iovec remote = {(void *)(uintptr_t)address, size};

    if (!memory->file)
        return process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);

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
