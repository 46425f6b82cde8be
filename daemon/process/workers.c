#include "process/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "process/cgroup.h"
#include "process/shortage.h"
#include "process/stalls.h"
#include "process/tasks.h"
#include "process/worker_channel.h"

#define MAX_WORKERS 64 // nearly all of them stalled
// A service may leave behind only this part of what is still free, so that some always is.
#define SERVICE_PARTS 2
#define CGROUP_LIMIT  8192
// One worker remembers the files that it has seen, so it is worth a wait: this part of a job's
// limit, and at most so long.
#define QUEUE_PARTS  10
#define MAX_QUEUE_NS NS_PER_SECOND
#define LOOK_MS      100
// A worker that has slept in one call for so many looks, without running, is stalled.
#define STALLED_LOOKS 3
// Any lower, and a busy host could keep it off the CPU while it holds a target's memory map.
#define BACKGROUND_NICENESS 10
#define CHANNEL             3

struct worker {
    int channel;
    pid_t pid;
    struct stall_slot *slot;
    guint service; // of its latest job
    bool is_background;
};

struct order {
    const struct worker_job *job;
    int64_t deadline_ns;
    _Alignas(uint64_t) char request[WORKER_MAX_MESSAGE];
};

static struct {
    GMutex lock;
    GCond freed;
    pid_t template_pid;
    int template;
    _Atomic bool is_interrupted;
    struct worker *idle;
    unsigned busy;
    GSList *late; // given up on, and yet to answer
} pool;

// 0 disarms it.
static void set_timer(timer_t timer, int64_t left_ns)
{
    const struct itimerspec setting = {
        .it_value = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND}};

    timer_settime(timer, 0, &setting, NULL);
}

// Its own timer kills it at a job's deadline, even if the daemon is idle, stopped or gone by then.
G_GNUC_NORETURN static void serve(int channel)
{
    static struct order order;
    _Alignas(uint64_t) static char reply[WORKER_MAX_MESSAGE];
    int files[WORKER_MAX_FILES] = WORKER_NO_FILES;
    const pid_t pid = getpid();
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_t timer;

    if (timer_create(CLOCK_MONOTONIC, &death, &timer) != 0)
        _exit(1);
    worker_channel_send(channel, &pid, sizeof(pid), files);
    while (worker_channel_receive(channel, &order, sizeof(order), files)) {
        set_timer(timer, MAX(order.deadline_ns - clock_now_ns(), 1));
        if (order.job->is_background)
            setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), BACKGROUND_NICENESS));
        order.job->work(order.request, memset(reply, 0, order.job->reply_size), files);
        set_timer(timer, 0);
        worker_channel_send(channel, reply, order.job->reply_size, files);
        worker_files_close(files);
        // It may have no right to its old priority.
        if (order.job->is_background)
            break;
    }
    _exit(0);
}

// A worker that is left behind must not hold the daemon's terminal, pipes or directory.
static void let_go_of_all_but(int channel)
{
    sigset_t all;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_IGN);
    setsid();
    prctl(PR_SET_NAME, "rbloupe-worker");
    dup2(channel, CHANNEL);
    closefrom(CHANNEL + 1);

    const int nothing = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= (log_is_debugging() ? STDOUT_FILENO : STDERR_FILENO); fd++)
        dup2(nothing, fd);
    close(nothing);
    if (chdir("/") != 0)
        _exit(1);
}

G_GNUC_NORETURN static void run_template(int channel)
{
    struct stall_slot *slot;
    int files[WORKER_MAX_FILES];

    let_go_of_all_but(channel);
    while (worker_channel_receive(CHANNEL, &slot, sizeof(struct stall_slot *), files)) {
        if (fork() == 0) {
            close(CHANNEL);
            stall_slot_use(slot, false);
            serve(files[0]);
        }
        worker_files_close(files);
    }
    _exit(0);
}

static bool make_channel(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
}

bool workers_start(GError **error)
{
    int ends[2] = {-1, -1};

    pool.template_pid = stalls_init() && make_channel(ends) ? fork() : -1;
    if (pool.template_pid == 0)
        run_template(ends[1]);
    if (pool.template_pid < 0) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "cannot start a worker process: %s",
                    g_strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    pool.template = ends[0];
    pool.is_interrupted = false;
    return pool.template_pid > 0;
}

static bool is_readable(int channel, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, timeout_ms) > 0;
}

// One whose channel is readable has either finished or died, and then its pid may be another's.
static void kill_if_at_work(void *data, void *unused G_GNUC_UNUSED)
{
    const struct worker *worker = data;

    if (!is_readable(worker->channel, 0))
        kill(worker->pid, SIGKILL);
}

// It exits once it finds its channel closed.
static void dismiss(void *data)
{
    struct worker *worker = data;

    close(worker->channel);
    stall_slot_release(worker->slot);
    g_free(worker);
}

void workers_interrupt(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool.lock);

    pool.is_interrupted = true;
    g_slist_foreach(pool.late, kill_if_at_work, NULL);
}

void workers_stop(void)
{
    if (pool.template_pid <= 0)
        return;
    workers_interrupt();
    g_clear_pointer(&pool.idle, dismiss);
    g_slist_free_full(g_steal_pointer(&pool.late), dismiss);
    close(pool.template);
    kill(pool.template_pid, SIGKILL);
    waitpid(pool.template_pid, NULL, 0);
    pool.template_pid = 0;
}

bool workers_are_alive(void)
{
    return pool.template_pid > 0 && !is_readable(pool.template, 0);
}

int workers_death_fd(void)
{
    return pool.template_pid > 0 ? pool.template : -1;
}

static bool await_answer(const struct worker *worker, int64_t deadline_ns)
{
    uint64_t last_call = 0;
    int64_t last_switches = -1;

    for (int looks = 0; !is_readable(worker->channel, LOOK_MS);) {
        const uint64_t call = stall_slot_call(worker->slot);
        const int64_t switches = call ? task_switches_if_asleep(worker->pid, worker->pid) : -1;

        looks = switches >= 0 && call == last_call && switches == last_switches ? looks + 1 : 1;
        last_call = call;
        last_switches = switches;
        if ((looks == STALLED_LOOKS && stall_slot_give_up(worker->slot, call)) ||
            pool.is_interrupted || clock_now_ns() > deadline_ns) {
            errno = ETIMEDOUT;
            return false;
        }
    }
    return true;
}

// NULL, with errno set, on failure.
static struct worker *hire(int64_t deadline_ns)
{
    int files[WORKER_MAX_FILES] = WORKER_NO_FILES;
    int ends[2];

    if (!make_channel(ends))
        return NULL;

    struct worker *worker = g_new(struct worker, 1);
    *worker = (struct worker){.channel = ends[0], .slot = stall_slot_claim()};
    files[0] = ends[1];
    errno = ETIMEDOUT;
    const bool is_asked = worker->slot && worker_channel_send(pool.template, &worker->slot,
                                                              sizeof(struct stall_slot *), files);
    worker_files_close(files);
    if (is_asked && await_answer(worker, deadline_ns) &&
        worker_channel_receive(worker->channel, &worker->pid, sizeof(worker->pid), files)) {
        log_debug("started worker %d", worker->pid);
        return worker;
    }

    const int cause = errno;
    close(worker->channel);
    if (worker->slot)
        stall_slot_release(worker->slot);
    g_free(worker);
    errno = cause;
    return NULL;
}

// One is enough to keep.
static void put_back(struct worker *worker)
{
    if (pool.idle || worker->is_background)
        dismiss(worker);
    else
        pool.idle = worker;
}

static void recall_late(void)
{
    for (GSList **link = &pool.late; *link;) {
        struct worker *worker = (*link)->data;
        int files[WORKER_MAX_FILES];

        if (!is_readable(worker->channel, 0)) {
            link = &(*link)->next;
            continue;
        }
        *link = g_slist_delete_link(*link, *link);
        if (worker_channel_receive(worker->channel, NULL, 0, files))
            put_back(worker);
        else
            dismiss(worker);
        worker_files_close(files);
    }
}

// Stands for the process's container, or else its unit, or else its control groups. The file takes
// no lock of the process's, and must be read even if that is stalled.
static guint service_of(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", pid);
    g_autoptr(GBytes) file = file_read(path, CGROUP_LIMIT, NULL);

    if (!file || !g_bytes_get_size(file))
        return 0;

    g_autofree char *text = g_strndup(g_bytes_get_data(file, NULL), g_bytes_get_size(file));
    struct cgroup cgroup = cgroup_parse(text);
    const char *name = cgroup.container_id ? cgroup.container_id : cgroup.unit;
    const guint service = name ? g_str_hash(name) : g_bytes_hash(file);

    cgroup_clear(&cgroup);
    return service;
}

static bool has_room_for(guint service)
{
    unsigned all = 0;
    unsigned own = 0;

    for (const GSList *link = pool.late; link; link = link->next) {
        all++;
        own += ((const struct worker *)link->data)->service == service;
    }
    return all + SERVICE_PARTS * own < MAX_WORKERS;
}

// NULL, with errno set, on failure. Either way the call counts as busy.
static struct worker *take(guint service, int64_t deadline_ns)
{
    const int64_t now_ns = clock_now_ns();
    const int64_t queue_until_ns = now_ns + MIN((deadline_ns - now_ns) / QUEUE_PARTS, MAX_QUEUE_NS);

    g_mutex_lock(&pool.lock);
    recall_late();
    while (!pool.idle && pool.busy && has_room_for(service) &&
           clock_wait_until(&pool.freed, &pool.lock, queue_until_ns))
        continue;
    if (pool.idle && is_readable(pool.idle->channel, 0)) // it has been killed
        g_clear_pointer(&pool.idle, dismiss);

    const bool has_room = has_room_for(service);
    const bool may_hire = has_room && !pool.is_interrupted;
    struct worker *worker = has_room ? g_steal_pointer(&pool.idle) : NULL;
    pool.busy++;
    g_mutex_unlock(&pool.lock);
    errno = ETIMEDOUT;
    return worker || !may_hire ? worker : hire(deadline_ns);
}

// Likewise, but the call does not count as busy.
static struct worker *take_for_background(guint service, int64_t deadline_ns)
{
    g_mutex_lock(&pool.lock);
    recall_late();

    const bool may_hire = has_room_for(service) && !pool.is_interrupted;
    g_mutex_unlock(&pool.lock);
    errno = ETIMEDOUT;

    struct worker *worker = may_hire ? hire(deadline_ns) : NULL;
    if (worker)
        worker->is_background = true;
    return worker;
}

static void give_back(struct worker *worker, const struct worker_job *job, guint service, int cause)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool.lock);

    pool.busy -= !job->is_background;
    g_cond_broadcast(&pool.freed);
    if (!worker)
        return;
    if (cause == ETIMEDOUT) {
        log_debug("worker %d does not answer, and is left behind", worker->pid);
        worker->service = service;
        pool.late = g_slist_prepend(pool.late, worker);
        if (pool.is_interrupted)
            kill_if_at_work(worker, NULL);
    } else if (cause && cause != EMFILE) {
        dismiss(worker);
    } else {
        put_back(worker);
    }
}

bool workers_call(const struct worker_job *job, pid_t target, const void *request, void *reply,
                  int files[WORKER_MAX_FILES])
{
    const int64_t deadline_ns = clock_now_ns() + job->limit_ns;
    const guint service = service_of(target);
    int received[WORKER_MAX_FILES] = WORKER_NO_FILES;
    struct order order;

    g_assert(MAX(job->request_size, job->reply_size) <= WORKER_MAX_MESSAGE);
    order.job = job;
    order.deadline_ns = deadline_ns;
    memcpy(order.request, request, job->request_size);

    struct worker *worker = (job->is_background ? take_for_background : take)(service, deadline_ns);
    const bool is_done =
        worker &&
        worker_channel_send(worker->channel, &order,
                            offsetof(struct order, request) + job->request_size, received) &&
        await_answer(worker, deadline_ns) &&
        worker_channel_receive(worker->channel, reply, job->reply_size, received);
    const int failure = is_done ? 0 : errno;
    // A death at the deadline is its timer's doing, and says nothing of the job.
    const int cause = failure == EPIPE && clock_now_ns() >= deadline_ns ? ETIMEDOUT : failure;

    give_back(worker, job, service, cause);
    if (files)
        memcpy(files, received, sizeof(received));
    else
        worker_files_close(received);
    shortage_note(cause);
    errno = cause;
    return is_done;
}
