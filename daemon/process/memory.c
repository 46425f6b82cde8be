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
#include "process/stalls.h"

// Reads can do without a descriptor, and clients, history and probes cannot. So ours are all in the
// lowest part of the range, and none is taken unless this many at its top are free.
#define RANGE_PARTS       4
#define SPARE_DESCRIPTORS 64
#define SMALLEST_PAGE     4096
#define CHUNK_SIZE        32768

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
    if (!stall_enter(stall_subject_of_process(pid)))
        return (struct memory){.pid = pid};

    const int file = open(path, O_RDONLY | O_CLOEXEC);
    stall_leave();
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

// It reads into a buffer of its own, since the caller's may be another thread's by the time that a
// stalled read returns.
static ssize_t read_chunk(const struct memory *memory, pid_t thread, uint64_t address, void *to,
                          size_t size)
{
    uint8_t buffer[CHUNK_SIZE];
    const struct iovec local = {buffer, size};
    const struct iovec remote = {(void *)(uintptr_t)address, size};
    const int file = memory->file;

    if (!stall_enter(stall_subject_of_process(memory->pid)))
        return -1;

    const ssize_t got = file ? pread(file, buffer, size, (off_t)address)
                             : process_vm_readv(thread, &local, 1, &remote, 1, 0);
    stall_leave();
    if (got > 0)
        memcpy(to, buffer, (size_t)got);
    else if (file)
        errno = got == 0 ? ESRCH : EFAULT;
    return got > 0 ? got : -1;
}

static ssize_t read_paid(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    struct read_work work;

    if (!read_work_begin(&work, memory->account))
        return -1;

    ssize_t got = read_chunk(memory, memory->pid, address, to, size);
    if (got < 0 && errno == ESRCH && !memory->file) {
        const pid_t thread = procfs_live_thread(memory->pid);
        got = thread > 0 ? read_chunk(memory, thread, address, to, size) : -1;
    }
    read_work_end(&work);
    return got;
}

// Never beyond the pages that were asked for, which might have to be fetched from a file.
static const struct memory_excerpt *excerpt_with(const struct memory *memory, uint64_t address,
                                                 size_t size)
{
    struct memory_excerpts *excerpts = memory->excerpts;

    for (uint32_t i = 0; i < MIN(excerpts->taken, MEMORY_EXCERPTS); i++) {
        const struct memory_excerpt *excerpt = &excerpts->latest[i];
        if (address - excerpt->start < excerpt->size &&
            address - excerpt->start + size <= excerpt->size)
            return excerpt;
    }

    struct memory_excerpt *excerpt = &excerpts->latest[excerpts->taken++ % MEMORY_EXCERPTS];
    const size_t before = MIN((MEMORY_EXCERPT_SIZE - size) / 2, address % SMALLEST_PAGE);
    const size_t reach = before + size + -(address + size) % SMALLEST_PAGE;
    const ssize_t got =
        read_paid(memory, address - before, excerpt->bytes, MIN(reach, MEMORY_EXCERPT_SIZE));
    const bool is_read = got > (ssize_t)before;

    excerpt->start = is_read ? address - before : address;
    excerpt->size = is_read ? (uint64_t)got : 0;
    return excerpt;
}

static ssize_t read_some(const struct memory *memory, uint64_t address, void *to, size_t size)
{
    size_t done = 0;

    if (memory->excerpts && size && size <= MEMORY_EXCERPT_SIZE) {
        const struct memory_excerpt *excerpt = excerpt_with(memory, address, size);

        done = MIN(size, excerpt->start + excerpt->size - address);
        memcpy(to, excerpt->bytes + (address - excerpt->start), done);
        return done ? (ssize_t)done : -1;
    }
    while (done < size) {
        const ssize_t got =
            read_paid(memory, address + done, (uint8_t *)to + done, MIN(size - done, CHUNK_SIZE));

        if (got < 0)
            return done ? (ssize_t)done : -1;
        done += (size_t)got;
        if (got < CHUNK_SIZE)
            break;
    }
    return (ssize_t)done;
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
