#include "kernel/watchpoints.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <glib.h>

#include "base/log.h"

#define MAX_AT_ONCE 8
#define CHECK_US    (20 * G_TIME_SPAN_MILLISECOND)

struct watchpoints {
    int program_fd;
    GThreadPool *threads;
    atomic_bool is_stopping;
};

struct watchpoint {
    pid_t tid;
    uint64_t address;
    const volatile uint32_t *hits_left;
    int64_t ends_ns;
};

static bool is_wanted(const struct watchpoints *watchpoints, const struct watchpoint *watchpoint)
{
    return *watchpoint->hits_left && !watchpoints->is_stopping &&
           clock_now_ns() < watchpoint->ends_ns;
}

static void watch(void *item, void *data)
{
    g_autofree struct watchpoint *watchpoint = item;
    const struct watchpoints *watchpoints = data;
    // A limit of 0 would be none.
    const int hits = (int)MAX(*watchpoint->hits_left, 1);
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof(event),
                                    .sample_period = 1,
                                    .disabled = true,
                                    .exclude_kernel = true,
                                    .exclude_hv = true,
                                    .bp_type = HW_BREAKPOINT_W,
                                    .bp_addr = watchpoint->address,
                                    .bp_len = HW_BREAKPOINT_LEN_8};

    if (!is_wanted(watchpoints, watchpoint))
        return;
    const int fd =
        (int)syscall(SYS_perf_event_open, &event, watchpoint->tid, -1, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, watchpoints->program_fd) == 0 &&
        ioctl(fd, PERF_EVENT_IOC_REFRESH, hits) == 0) {
        while (is_wanted(watchpoints, watchpoint))
            g_usleep(CHECK_US);
    } else {
        log_debug("cannot watch thread %d: %s", watchpoint->tid, g_strerror(errno));
    }
    if (fd >= 0)
        close(fd);
}

struct watchpoints *watchpoints_new(int program_fd)
{
    struct watchpoints *watchpoints = g_new0(struct watchpoints, 1);

    watchpoints->program_fd = program_fd;
    watchpoints->threads = g_thread_pool_new(watch, watchpoints, MAX_AT_ONCE, FALSE, NULL);
    return watchpoints;
}

void watchpoints_free(struct watchpoints *watchpoints)
{
    if (!watchpoints)
        return;
    watchpoints->is_stopping = true;
    g_thread_pool_free(watchpoints->threads, FALSE, TRUE);
    g_free(watchpoints);
}

void watchpoints_start(struct watchpoints *watchpoints, pid_t tid, uint64_t address,
                       const volatile uint32_t *hits_left)
{
    const struct watchpoint watchpoint = {tid, address, hits_left,
                                          clock_now_ns() + WATCHPOINT_MAX_NS};

    g_thread_pool_push(watchpoints->threads, g_memdup2(&watchpoint, sizeof(watchpoint)), NULL);
}
