#include "sampler/probes/crowding.h"

#include "base/clock.h"
#include "process/procfs.h"

#define MIN_INTERVAL_NS (200 * NS_PER_MS)
#define NS_PER_THREAD   (10 * NS_PER_MS) // of the interval, as each has a file to be read
#define MIN_RAN_NS      (10 * NS_PER_MS)
#define SCHEDSTAT_LIMIT 128
// However long it waits, looks that saw next to nothing must not stand for everything.
#define MAX_WAITS_PER_RUN 3.0

void crowding_update(struct crowding *crowding, pid_t pid, int64_t now_ns)
{
    if (now_ns < crowding->due_ns)
        return;
    g_autoptr(GArray) threads = procfs_list_threads(pid);
    int64_t ran_ns = 0;
    int64_t waited_ns = 0;

    for (guint i = 0; i < threads->len; i++) {
        g_autoptr(GString) text =
            procfs_read_thread(pid, g_array_index(threads, pid_t, i), "schedstat", SCHEDSTAT_LIMIT);
        char *rest;

        if (!text)
            continue;
        ran_ns += g_ascii_strtoll(text->str, &rest, 10);
        waited_ns += g_ascii_strtoll(rest, NULL, 10);
    }
    crowding->due_ns = now_ns + MAX(MIN_INTERVAL_NS, threads->len * NS_PER_THREAD);

    const int64_t ran_since_ns = ran_ns - crowding->ran_ns;
    const int64_t waited_since_ns = waited_ns - crowding->waited_ns;
    // A thread that has exited takes its part out of both sums.
    const bool is_comparable = crowding->threads && threads->len >= crowding->threads &&
                               ran_since_ns >= 0 && waited_since_ns >= 0;

    if (is_comparable && ran_since_ns < MIN_RAN_NS)
        return;
    if (is_comparable)
        crowding->waits_per_run =
            MIN((double)waited_since_ns / (double)ran_since_ns, MAX_WAITS_PER_RUN);
    crowding->ran_ns = ran_ns;
    crowding->waited_ns = waited_ns;
    crowding->threads = threads->len;
}
