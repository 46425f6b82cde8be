#include "source/timers.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "source/requirements.h"

struct timers {
    GPtrArray *links; // each owns its perf event
};

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

// Returns 0 or an errno value.
static int start_on_cpu(struct timers *timers, const struct kernel *kernel, int64_t period_ns,
                        int cpu)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = (uint64_t)period_ns,
        .disabled = 1,
        .exclude_idle = 1,
    };
    const int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : errno; // offline
    struct bpf_link *link = bpf_program__attach_perf_event(kernel_timer_program(kernel), fd);
    if (!link) {
        const int cause = errno;
        close(fd);
        return cause;
    }
    g_ptr_array_add(timers->links, link);
    return 0;
}

struct timers *timers_start(const struct kernel *kernel, int64_t period_ns, GError **error)
{
    struct timers *timers = g_new0(struct timers, 1);

    timers->links = g_ptr_array_new_with_free_func(destroy_link);
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        const int cause = start_on_cpu(timers, kernel, period_ns, cpu);
        if (cause) {
            requirements_explain(error, cause, "start the CPU timers");
            timers_stop(timers);
            return NULL;
        }
    }
    return timers;
}

void timers_stop(struct timers *timers)
{
    if (!timers)
        return;
    g_ptr_array_unref(timers->links);
    g_free(timers);
}
