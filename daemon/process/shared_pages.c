#include "process/shared_pages.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "process/stalls.h"

// In an entry of /proc/PID/pagemap.
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61) // or of memory that is shared on purpose
#define PAGE_FRAME_MASK ((UINT64_C(1) << 55) - 1)

// 0 unless it is an anonymous page that we may locate.
static uint64_t frame_at(pid_t pid, uint64_t address)
{
    char path[32];
    uint64_t entry = 0;

    snprintf(path, sizeof(path), "/proc/%d/pagemap", pid);
    if (!stall_enter(stall_subject_of_process(pid)))
        return 0;

    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const off_t offset = (off_t)(address / (uint64_t)getpagesize() * sizeof(entry));
    const bool is_read = fd >= 0 && pread(fd, &entry, sizeof(entry), offset) == sizeof(entry);
    if (fd >= 0)
        close(fd);
    stall_leave();
    return is_read && (entry & (PAGE_IS_PRESENT | PAGE_IS_OF_FILE)) == PAGE_IS_PRESENT
               ? entry & PAGE_FRAME_MASK
               : 0;
}

bool shared_pages_are_visible(void)
{
    const volatile int on_stack = 1;

    return frame_at(getpid(), (uintptr_t)&on_stack) != 0;
}

bool shared_pages_include(pid_t one, pid_t other, uint64_t address)
{
    const uint64_t frame = frame_at(one, address);

    return frame && frame == frame_at(other, address);
}
