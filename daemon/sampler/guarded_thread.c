#include "sampler/guarded_thread.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "process/stalls.h"
#include "process/tasks.h"

#define SECOND_LOOK_NS (100 * NS_PER_MS)
#define INTERVAL_NS    (GUARDED_THREAD_STALL_MS * NS_PER_MS - SECOND_LOOK_NS)
// A mount that hangs holds up many processes, and the thread meets them one after another. So for a
// while after a stall that has not ended, the watcher is wary: it looks far more often.
#define WARY_NS      (10 * NS_PER_SECOND)
#define WARY_LOOK_NS (15 * NS_PER_MS)

struct guarded_thread {
    const char *name;
    guarded_fn run;
    void *data;
    GThread *watcher;
    GMutex lock;
    GCond changed;
    _Atomic bool is_watched;
    bool has_returned;
    struct guarded_stall last_stall;
    pid_t first_stalled; // the process that made the watcher wary
    int64_t wary_until_ns;

    // Of the one that runs now:
    pthread_t runner;
    _Atomic pid_t tid;
    struct stall_slot *slot;
    bool is_successor;
};

static void *be_runner(void *data)
{
    struct guarded_thread *thread = data;

    pthread_setname_np(pthread_self(), thread->name);
    thread->tid = gettid();
    stall_slot_use(thread->slot, true);
    thread->run(thread, thread->is_successor, thread->data);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);
    thread->has_returned = true;
    g_cond_signal(&thread->changed);
    return NULL;
}

static void start_runner(struct guarded_thread *thread, struct stall_slot *slot)
{
    thread->slot = slot;
    if (pthread_create(&thread->runner, NULL, be_runner, thread) != 0)
        g_error("cannot start the thread '%s'", thread->name);
}

static bool is_wary(const struct guarded_thread *thread, int64_t now_ns)
{
    return now_ns < thread->wary_until_ns &&
           stall_holds(stall_subject_of_process(thread->first_stalled));
}

static void note_stall(struct guarded_thread *thread, pid_t pid, bool was_wary)
{
    thread->last_stall =
        (struct guarded_stall){pid, was_wary ? 2 * WARY_LOOK_NS : INTERVAL_NS + SECOND_LOOK_NS};
    thread->wary_until_ns = clock_now_ns() + WARY_NS;
    if (!was_wary)
        thread->first_stalled = pid;
}

// A thread that merely waits for a CPU is not asleep.
static void replace_if_stalled(struct guarded_thread *thread, uint64_t call, bool was_wary)
{
    struct stall_slot *next =
        task_switches_if_asleep(getpid(), thread->tid) >= 0 ? stall_slot_claim() : NULL;

    if (next && stall_slot_give_up(thread->slot, call)) {
        log_debug("a read of process %d has stalled, so a new thread takes over", (pid_t)call);
        note_stall(thread, (pid_t)call, was_wary);
        pthread_detach(thread->runner);
        thread->is_successor = true;
        start_runner(thread, next);
    } else if (next) {
        stall_slot_release(next);
    }
}

static void *watch(void *data)
{
    struct guarded_thread *thread = data;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);

    start_runner(thread, thread->slot);
    while (!thread->has_returned) {
        const uint64_t call = stall_slot_call(thread->slot);
        const int64_t now_ns = clock_now_ns();
        const bool was_wary = is_wary(thread, now_ns);
        const int64_t calm_wait_ns = call ? SECOND_LOOK_NS : INTERVAL_NS;

        if (!thread->is_watched)
            g_cond_wait(&thread->changed, &thread->lock);
        else if (!clock_wait_until(&thread->changed, &thread->lock,
                                   now_ns + (was_wary ? WARY_LOOK_NS : calm_wait_ns)) &&
                 call && call == stall_slot_call(thread->slot))
            replace_if_stalled(thread, call, was_wary);
    }
    return NULL;
}

struct guarded_thread *guarded_thread_start(const char *name, guarded_fn run, void *data)
{
    struct guarded_thread *thread = g_new(struct guarded_thread, 1);
    sigset_t all;
    sigset_t before;

    *thread = (struct guarded_thread){
        .name = name, .run = run, .data = data, .is_watched = true, .slot = stall_slot_claim()};
    g_mutex_init(&thread->lock);
    g_cond_init(&thread->changed);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread->watcher = g_thread_new("stall-watch", watch, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}

void guarded_thread_set_watched(struct guarded_thread *thread, bool is_watched)
{
    if (thread->is_watched == is_watched)
        return;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);
    thread->is_watched = is_watched;
    g_cond_signal(&thread->changed);
}

struct guarded_stall guarded_thread_last_stall(struct guarded_thread *thread)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&thread->lock);

    return thread->last_stall;
}

void guarded_thread_join(struct guarded_thread *thread)
{
    g_thread_join(thread->watcher);
    pthread_join(thread->runner, NULL);
    stall_slot_release(thread->slot);
    g_cond_clear(&thread->changed);
    g_mutex_clear(&thread->lock);
    g_free(thread);
}
