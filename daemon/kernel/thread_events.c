#include "kernel/thread_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/libbpf.h>
#include <glib.h>

#include "process/procfs.h"
#include "process/stalls.h"

// A thread that starts while the others are being covered may inherit nothing.
#define MAX_LISTINGS 4
// Each takes a descriptor for each kind of event.
#define MAX_THREADS 4096

struct thread_events {
    GArray *fds;
    GHashTable *threads;
};

struct thread_events *thread_events_new(void)
{
    struct thread_events *events = g_rc_box_new(struct thread_events);

    events->fds = g_array_new(FALSE, FALSE, sizeof(int));
    events->threads = g_hash_table_new(NULL, NULL);
    return events;
}

// The call waits for a thread that is in an exec, which a file system can hold up.
static int open_event(const struct perf_event_attr *attributes, pid_t pid, pid_t tid)
{
    if (!stall_enter(stall_subject_of_process(pid)))
        return -1;

    const int fd = (int)syscall(SYS_perf_event_open, attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    stall_leave();
    return fd;
}

static bool add_event(struct thread_events *events, pid_t pid, pid_t tid,
                      const struct thread_event *event)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attributes),
                                         .config = event->counter,
                                         .sample_period = event->period,
                                         .sample_type = PERF_SAMPLE_ADDR,
                                         .inherit = true,
                                         .remove_on_exec = true};
    int fd = open_event(&attributes, pid, tid);

    if (fd < 0 && errno == EINVAL) { // before Linux 5.13
        attributes.remove_on_exec = false;
        fd = open_event(&attributes, pid, tid);
    }
    if (fd < 0)
        return false;
    g_array_append_val(events->fds, fd);
    return !event->program ||
           ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(event->program)) == 0;
}

static bool cover_thread(struct thread_events *events, pid_t pid, pid_t tid,
                         const struct thread_event *kinds, size_t count)
{
    if (g_hash_table_size(events->threads) >= MAX_THREADS) {
        errno = EMFILE;
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (!add_event(events, pid, tid, &kinds[i]))
            return errno == ESRCH;
    }
    return true;
}

bool thread_events_cover(struct thread_events *events, pid_t pid, const struct thread_event *kinds,
                         size_t count)
{
    for (int listing = 0; listing < MAX_LISTINGS; listing++) {
        g_autoptr(GArray) threads = procfs_list_threads(pid);
        const guint covered = g_hash_table_size(events->threads);

        for (guint i = 0; i < threads->len; i++) {
            const pid_t tid = g_array_index(threads, pid_t, i);

            if (g_hash_table_contains(events->threads, GINT_TO_POINTER(tid)))
                continue;
            if (!cover_thread(events, pid, tid, kinds, count))
                return false;
            g_hash_table_add(events->threads, GINT_TO_POINTER(tid));
        }
        if (g_hash_table_size(events->threads) == covered)
            break;
    }
    return g_hash_table_size(events->threads) > 0;
}

struct thread_events *thread_events_ref(struct thread_events *events)
{
    return g_rc_box_acquire(events);
}

static void close_all(void *data)
{
    const struct thread_events *events = data;

    for (guint i = 0; i < events->fds->len; i++)
        close(g_array_index(events->fds, int, i));
    g_array_unref(events->fds);
    g_hash_table_unref(events->threads);
}

void thread_events_unref(struct thread_events *events)
{
    if (events)
        g_rc_box_release_full(events, close_all);
}
