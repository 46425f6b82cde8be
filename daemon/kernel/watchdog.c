#include "kernel/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <glib.h>

#include "base/clock.h"
#include "bpf/events.h"

#define MAX_GUARDS  (PROBE_MAX_PROCESSES * PROBE_KINDS)
#define STACK_SIZE  (64 << 10)
#define INTERVAL_NS (50 * NS_PER_MS)

// The watchdog has no thread-local storage of its own, so its code must use none: it makes only raw
// system calls that do not fail.
#define WITHOUT_TLS __attribute__((no_stack_protector, no_sanitize("address", "undefined")))

enum guard_state {
    GUARD_FREE,
    GUARD_ARMED,
    GUARD_BUSY, // whoever set this has the other fields to itself
    GUARD_SPENT,
};

struct guard {
    atomic_int state;
    uint32_t count;
    const volatile uint32_t *is_lapsed;
    const int *fds;
};

struct watchdog {
    GThread *parent;
    GAsyncQueue *started; // gets an errno value plus one
    _Atomic pid_t pid;
    pid_t daemon;
    int wake_fd;
    atomic_uint used; // no guard past this many has ever been armed
    struct guard guards[MAX_GUARDS];
    _Alignas(16) char stack[STACK_SIZE];
};

WITHOUT_TLS static bool change_state(struct guard *guard, int from, int to)
{
    return atomic_compare_exchange_strong(&guard->state, &from, to);
}

// Returns whether any guard is still armed.
WITHOUT_TLS static bool check_guards(struct watchdog *watchdog)
{
    bool is_any_armed = false;

    for (struct guard *guard = watchdog->guards; guard < watchdog->guards + watchdog->used;
         guard++) {
        if (!change_state(guard, GUARD_ARMED, GUARD_BUSY))
            continue;
        const bool is_lapsed = *guard->is_lapsed;
        for (uint32_t i = 0; is_lapsed && i < guard->count; i++)
            syscall(SYS_dup3, watchdog->wake_fd, guard->fds[i], O_CLOEXEC);
        guard->state = is_lapsed ? GUARD_SPENT : GUARD_ARMED;
        is_any_armed |= !is_lapsed;
    }
    return is_any_armed;
}

WITHOUT_TLS static int run(void *data)
{
    struct watchdog *watchdog = data;

    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    syscall(SYS_prctl, PR_SET_NAME, "probe-watchdog");
    syscall(SYS_setsid);
    while (syscall(SYS_getppid) == watchdog->daemon) {
        struct timespec interval = {.tv_nsec = INTERVAL_NS};
        struct pollfd wake = {.fd = watchdog->wake_fd, .events = POLLIN};
        eventfd_t count;

        if (syscall(SYS_ppoll, &wake, 1, check_guards(watchdog) ? &interval : NULL, NULL, 0) > 0)
            syscall(SYS_read, watchdog->wake_fd, &count, sizeof(count));
    }
    return 0;
}

// The watchdog dies with the thread that started it, so that one does nothing else.
static void *be_parent(void *data)
{
    struct watchdog *watchdog = data;
    const pid_t pid = clone(run, watchdog->stack + STACK_SIZE, CLONE_VM | CLONE_FILES, watchdog);

    watchdog->pid = pid;
    g_async_queue_push(watchdog->started, GINT_TO_POINTER(pid < 0 ? errno + 1 : 1));
    if (pid > 0)
        TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)pid, NULL, WEXITED | WNOWAIT | __WCLONE));
    return NULL;
}

struct watchdog *watchdog_start(void)
{
    const int wake_fd = eventfd(0, EFD_CLOEXEC);

    if (wake_fd < 0)
        return NULL;

    struct watchdog *watchdog = g_new0(struct watchdog, 1);
    watchdog->daemon = getpid();
    watchdog->wake_fd = wake_fd;
    watchdog->started = g_async_queue_new();
    watchdog->parent = g_thread_new("watchdog", be_parent, watchdog);

    const int cause = GPOINTER_TO_INT(g_async_queue_pop(watchdog->started)) - 1;
    if (!cause)
        return watchdog;
    watchdog_stop(watchdog);
    errno = cause;
    return NULL;
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog)
        return;
    if (watchdog->pid > 0)
        kill(watchdog->pid, SIGKILL);
    g_thread_join(watchdog->parent);
    if (watchdog->pid > 0)
        waitpid(watchdog->pid, NULL, __WCLONE);
    g_async_queue_unref(watchdog->started);
    close(watchdog->wake_fd);
    g_free(watchdog);
}

struct guard *watchdog_guard(struct watchdog *watchdog, const volatile uint32_t *is_lapsed,
                             const int *fds, uint32_t count)
{
    for (unsigned i = 0; watchdog && i < MAX_GUARDS; i++) {
        struct guard *guard = &watchdog->guards[i];
        unsigned used = watchdog->used;

        if (!change_state(guard, GUARD_FREE, GUARD_BUSY))
            continue;
        guard->is_lapsed = is_lapsed;
        guard->fds = fds;
        guard->count = count;
        guard->state = GUARD_ARMED;
        while (used <= i && !atomic_compare_exchange_weak(&watchdog->used, &used, i + 1))
            continue;
        eventfd_write(watchdog->wake_fd, 1);
        return guard;
    }
    return NULL;
}

static bool is_alive(const struct watchdog *watchdog)
{
    siginfo_t news = {0};

    return waitid(P_PID, (id_t)watchdog->pid, &news, WEXITED | WNOHANG | WNOWAIT | __WCLONE) == 0 &&
           !news.si_pid;
}

void watchdog_release(struct watchdog *watchdog, struct guard *guard)
{
    while (guard && !change_state(guard, GUARD_ARMED, GUARD_FREE) &&
           !change_state(guard, GUARD_SPENT, GUARD_FREE) && is_alive(watchdog))
        g_usleep(G_TIME_SPAN_MILLISECOND);
}
