#include "kernel/cpus.h"

#include "base/clock.h"
#include "base/log.h"
#include "kernel/timers.h"

// A CPU takes many steps to come or go, and a resume brings back one CPU after another.
#define REST_NS (50 * NS_PER_MS)
// A CPU that is halfway up or down fails an attempt, so only a run of failures is worth a word.
#define QUICK_ATTEMPTS 10
#define SLOW_RETRY_NS  NS_PER_SECOND

struct cpus {
    const struct kernel *kernel;
    const struct news_listener *listener;
    void *data;
    struct timers *timers;
    struct process_news *news;
    uint64_t covered_steps; // the kernel's count of hotplug steps, as of the last success
    uint64_t failures;      // since then
    int64_t rested_ns;
};

static bool cover(struct cpus *cpus, GError **error)
{
    const uint64_t steps = kernel_counters(cpus->kernel).hotplug_steps;

    if (!timers_cover(cpus->timers, error))
        return false;

    struct process_news *news = process_news_start(cpus->listener, cpus->data, error);
    if (!news)
        return false;
    if (cpus->news)
        process_news_drain(cpus->news);
    process_news_stop(cpus->news);
    cpus->news = news;
    cpus->covered_steps = steps;
    cpus->listener->missed_news(cpus->data);
    return true;
}

struct cpus *cpus_cover(const struct kernel *kernel, const struct news_listener *listener,
                        void *data, GError **error)
{
    struct cpus *cpus = g_new(struct cpus, 1);

    *cpus = (struct cpus){
        .kernel = kernel, .listener = listener, .data = data, .timers = timers_new(kernel)};
    if (cover(cpus, error))
        return cpus;
    cpus_free(cpus);
    return NULL;
}

void cpus_free(struct cpus *cpus)
{
    if (!cpus)
        return;
    timers_free(cpus->timers);
    process_news_stop(cpus->news);
    g_free(cpus);
}

int cpus_news_fd(const struct cpus *cpus)
{
    return process_news_fd(cpus->news);
}

int64_t cpus_due_ns(const struct cpus *cpus)
{
    return kernel_counters(cpus->kernel).hotplug_steps == cpus->covered_steps ? INT64_MAX
                                                                              : cpus->rested_ns;
}

void cpus_update(struct cpus *cpus, int64_t now_ns)
{
    g_autoptr(GError) error = NULL;

    process_news_drain(cpus->news);
    if (now_ns < cpus_due_ns(cpus))
        return;
    cpus->failures = cover(cpus, &error) ? 0 : cpus->failures + 1;
    cpus->rested_ns = clock_now_ns() + (cpus->failures < QUICK_ATTEMPTS ? REST_NS : SLOW_RETRY_NS);
    if (cpus->failures == QUICK_ATTEMPTS)
        log_line("warning: CPUs that came online are not covered yet: %s", error->message);
}
