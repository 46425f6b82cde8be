#include "process/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

static ssize_t read_some(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    const struct iovec local = {to, size};
    const struct iovec remote = {(void *)(uintptr_t)address, size};

    return process_vm_readv(memory->pid, &local, 1, &remote, 1, 0);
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
