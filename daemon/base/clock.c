#include "base/clock.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_NAMESPACE       "/proc/self/ns/time"
#define CHILDRENS_NAMESPACE "/proc/self/ns/time_for_children"
#define CHILDRENS_OFFSETS   "/proc/self/timens_offsets"
#define OFFSET_NAME         "monotonic"

// By how much CLOCK_MONOTONIC is ahead of the kernel's own.
static int64_t offset_ns;

// Before Linux 6.2, `unshare --time` without --fork leaves a program outside the namespace that its
// children will have. It cannot start a thread there, and /proc shows offsets that are not its own.
static void join_childrens_namespace(void)
{
    struct stat own;
    struct stat childrens;

    if (stat(OWN_NAMESPACE, &own) != 0 || stat(CHILDRENS_NAMESPACE, &childrens) != 0 ||
        own.st_ino == childrens.st_ino)
        return;
    const int fd = open(CHILDRENS_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    setns(fd, CLONE_NEWTIME);
    close(fd);
}

void clock_init(void)
{
    g_autofree char *text = NULL;
    char *end;

    join_childrens_namespace();
    // A kernel without time namespaces has no such file.
    if (!g_file_get_contents(CHILDRENS_OFFSETS, &text, NULL, NULL) ||
        !g_str_has_prefix(text, OFFSET_NAME))
        return;
    const int64_t seconds = g_ascii_strtoll(text + strlen(OFFSET_NAME), &end, 10);
    offset_ns = seconds * NS_PER_SECOND + g_ascii_strtoll(end, NULL, 10);
}

int64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC) - offset_ns;
}

bool clock_wait_until(GCond *condition, GMutex *lock, int64_t deadline_ns)
{
    return g_cond_wait_until(condition, lock, deadline_ns / NS_PER_US + offset_ns / NS_PER_US);
}
