#include "kernel/timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "kernel/requirements.h"
#include "kernel/timer_periods.h"

struct timer {
    struct bpf_link *link; // NULL if there is no timer
    int fd;                // of the perf event, which the link owns
};

struct timers {
    const struct kernel *kernel;
    int count;
    struct timer all[]; // each CPU's in turn
};

struct timers *timers_new(const struct kernel *kernel)
{
    const int count = MAX(libbpf_num_possible_cpus(), 1) * TIMERS_PER_CPU;
    struct timers *timers = g_malloc0(sizeof(*timers) + (size_t)count * sizeof(struct timer));

    timers->kernel = kernel;
    timers->count = count;
    return timers;
}

// Returns 0 or an errno value.
static int start(struct timer *timer, const struct kernel *kernel, int cpu, int64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
        .disabled = 1,
        .exclude_idle = 1,
    };

    timer->fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (timer->fd < 0)
        return errno == ENODEV ? 0 : errno; // offline
    timer->link = bpf_program__attach_perf_event(kernel_timer_program(kernel), timer->fd);
    if (!timer->link) {
        const int cause = errno;
        close(timer->fd);
        return cause;
    }
    return 0;
}

static uint64_t enabled_ns(const struct timer *timer)
{
    struct {
        uint64_t count;
        uint64_t enabled_ns;
    } reading;

    return read(timer->fd, &reading, sizeof(reading)) == sizeof(reading) ? reading.enabled_ns : 0;
}

// An event whose CPU has been offline stays open, but its time stands still.
static bool is_running(const struct timer *timer)
{
    if (!timer->link)
        return false;

    const uint64_t before_ns = enabled_ns(timer);
    return enabled_ns(timer) > before_ns;
}

// Each CPU has periods of its own. With the same ones, a sample on one CPU could wake the daemon on
// another just in time for every sample there, and hide the thread that it displaced.
static int cover_cpu(struct timers *timers, int cpu, GRand *random)
{
    struct timer *own = &timers->all[(size_t)cpu * TIMERS_PER_CPU];
    bool are_running = true;
    int cause = 0;

    for (size_t i = 0; i < TIMERS_PER_CPU; i++)
        are_running &= is_running(&own[i]);
    if (are_running)
        return 0;

    const struct timer_periods periods =
        timer_periods_draw(kernel_period_ns(timers->kernel), random);
    for (size_t i = 0; i < TIMERS_PER_CPU; i++)
        g_clear_pointer(&own[i].link, bpf_link__destroy);
    for (size_t i = 0; i < TIMERS_PER_CPU && !cause; i++)
        cause = start(&own[i], timers->kernel, cpu, periods.ns[i]);
    return cause;
}

bool timers_cover(struct timers *timers, GError **error)
{
    g_autoptr(GRand) random = g_rand_new();

    for (int cpu = 0; cpu < timers->count / TIMERS_PER_CPU; cpu++) {
        const int cause = cover_cpu(timers, cpu, random);

        if (cause) {
            requirements_explain(error, cause, "start the CPU timers");
            return false;
        }
    }
    return true;
}

void timers_free(struct timers *timers)
{
    if (!timers)
        return;
    for (int i = 0; i < timers->count; i++)
        bpf_link__destroy(timers->all[i].link);
    g_free(timers);
}
