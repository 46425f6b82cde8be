#include "process/clocks.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/procfs.h"

#define FILE_LIMIT  4096
#define START_FIELD 22
#define OFFSET_NAME "monotonic"
// Sums of two such times still fit.
#define MAX_SECONDS (INT64_MAX / NS_PER_SECOND / 4)

// A kernel without time namespaces has no such file.
static bool read_offset(pid_t pid, int64_t *offset_ns)
{
    g_autoptr(GString) text = procfs_read(pid, "timens_offsets", FILE_LIMIT);
    char *end;

    *offset_ns = 0;
    if (!text || !g_str_has_prefix(text->str, OFFSET_NAME))
        return true;

    const int64_t seconds = g_ascii_strtoll(text->str + strlen(OFFSET_NAME), &end, 10);
    if (seconds < -MAX_SECONDS || seconds > MAX_SECONDS)
        return false;
    *offset_ns = seconds * NS_PER_SECOND + g_ascii_strtoll(end, NULL, 10) % NS_PER_SECOND;
    return true;
}

// /proc gives the start on the reader's own CLOCK_BOOTTIME.
bool process_clocks_read(pid_t pid, struct process_clocks *clocks)
{
    g_autoptr(GString) stat = procfs_read_thread(pid, pid, "stat", FILE_LIMIT);
    const int64_t ticks_per_second = sysconf(_SC_CLK_TCK);
    const int64_t ticks = (int64_t)procfs_stat_number(stat, START_FIELD);

    if (!stat || ticks < 0 || ticks / ticks_per_second > MAX_SECONDS)
        return false;
    clocks->started_ns = ticks * (NS_PER_SECOND / ticks_per_second) +
                         (clock_now_ns() - clock_read_ns(CLOCK_BOOTTIME));
    return read_offset(pid, &clocks->offset_ns);
}
