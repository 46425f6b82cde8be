#include "process/tasks.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/procfs.h"
#include "process/shortage.h"

#define FILE_LIMIT    16384
#define FLAGS_FIELD   9
#define PENDING_FIELD 31
#define CPU_FIELD     39
// The kernel's PF_EXITING and PF_SIGNALED.
#define ENDING_FLAGS 0x404

static GString *read_file(pid_t pid, pid_t tid, const char *name)
{
    return procfs_read_thread(pid, tid, name, FILE_LIMIT);
}

// What follows the last `key`. A thread's name, which could imitate one, comes first in each file.
static const char *after(const GString *text, const char *key)
{
    const char *found = text ? g_strrstr(text->str, key) : NULL;

    return found ? found + strlen(key) : NULL;
}

bool task_read(pid_t pid, pid_t tid, struct task *task)
{
    g_autoptr(GString) stat = read_file(pid, tid, "stat");
    const char *field = after(stat, ") ");

    if (!field || !*field)
        return false;
    task->state = *field;
    task->cpu = (uint16_t)procfs_stat_number(stat, CPU_FIELD);
    return task->state != 'Z' && task->state != 'X';
}

bool tasks_outlive_first(pid_t pid)
{
    const pid_t tid = procfs_live_thread(pid);
    g_autoptr(GString) stat = tid > 0 && tid != pid ? read_file(pid, tid, "stat") : NULL;
    const char *state = after(stat, ") ");

    return state && *state && !(procfs_stat_number(stat, FLAGS_FIELD) & ENDING_FLAGS) &&
           !(procfs_stat_number(stat, PENDING_FIELD) & 1UL << (SIGKILL - 1));
}

static int64_t switches_in(const GString *status)
{
    const char *voluntary = after(status, "\nvoluntary_ctxt_switches:");
    const char *forced = after(status, "\nnonvoluntary_ctxt_switches:");

    return voluntary && forced ? strtoll(voluntary, NULL, 10) + strtoll(forced, NULL, 10) : -1;
}

int64_t task_switches(pid_t pid, pid_t tid)
{
    g_autoptr(GString) status = read_file(pid, tid, "status");

    return switches_in(status);
}

int64_t task_switches_if_asleep(pid_t pid, pid_t tid)
{
    g_autoptr(GString) status = read_file(pid, tid, "status");
    const char *state = after(status, "\nState:\t");

    return state && (*state == 'S' || *state == 'D') ? switches_in(status) : -1;
}

// On its CPU's clock, in milliseconds; 0 if unknown.
static double last_ran_ms(pid_t pid, pid_t tid)
{
    g_autoptr(GString) sched = read_file(pid, tid, "sched");
    const char *line = after(sched, "\nse.exec_start");
    const char *colon = line ? strchr(line, ':') : NULL;

    return colon ? g_ascii_strtod(colon + 1, NULL) : 0;
}

// Each CPU's clock leaves out its own interrupts and stolen time, so only a thread on the same CPU
// can tell the time by it.
static double now_on_cpu_ms(uint16_t cpu)
{
    cpu_set_t before;
    cpu_set_t there;

    CPU_ZERO(&there);
    CPU_SET(cpu, &there);
    if (sched_getaffinity(0, sizeof(before), &before) != 0 ||
        sched_setaffinity(0, sizeof(there), &there) != 0)
        return 0;
    clock_read_ns(CLOCK_THREAD_CPUTIME_ID); // brings our own figure up to date
    const double now_ms = last_ran_ms(getpid(), gettid());
    sched_setaffinity(0, sizeof(before), &before);
    return now_ms;
}

int64_t task_idle_ns(pid_t pid, pid_t tid)
{
    const double then_ms = last_ran_ms(pid, tid);
    struct task task;

    if (then_ms <= 0 || !task_read(pid, tid, &task) || task.state == 'R')
        return -1;
    const double idle_ms = now_on_cpu_ms(task.cpu) - then_ms;
    return idle_ms >= 0 ? (int64_t)(idle_ms * NS_PER_MS) : -1;
}

// The last of its ids, or 0. `*is_nested` says whether it has several.
static pid_t innermost_id(pid_t pid, pid_t tid, bool *is_nested)
{
    g_autoptr(GString) status = read_file(pid, tid, "status");
    const char *ids = after(status, "\nNSpid:");
    const char *last = ids ? memrchr(ids, '\t', strcspn(ids, "\n")) : NULL;

    *is_nested = last != ids;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

struct task_ids task_ids_of(pid_t pid)
{
    const unsigned mark = shortage_mark();
    bool is_nested;

    innermost_id(pid, pid, &is_nested);
    if (shortage_since(mark)) // translating is right either way
        is_nested = true;
    return (struct task_ids){pid, is_nested ? g_hash_table_new(NULL, NULL) : NULL};
}

void task_ids_clear(struct task_ids *ids)
{
    g_clear_pointer(&ids->by_inner, g_hash_table_unref);
}

// Takes those that are known out of `unknown`, and drops those that have gone.
static gboolean is_gone(void *inner G_GNUC_UNUSED, void *tid, void *unknown)
{
    return !g_hash_table_remove(unknown, tid);
}

static void learn_id(void *tid, void *value G_GNUC_UNUSED, void *data)
{
    const struct task_ids *ids = data;
    bool is_nested;
    const pid_t inner = innermost_id(ids->pid, GPOINTER_TO_INT(tid), &is_nested);

    if (inner)
        g_hash_table_insert(ids->by_inner, GINT_TO_POINTER(inner), tid);
}

static void learn_ids(struct task_ids *ids)
{
    g_autoptr(GArray) tids = procfs_list_threads(ids->pid);
    g_autoptr(GHashTable) unknown = g_hash_table_new(NULL, NULL);

    if (!tids->len)
        return;
    for (guint i = 0; i < tids->len; i++)
        g_hash_table_add(unknown, GINT_TO_POINTER(g_array_index(tids, pid_t, i)));
    g_hash_table_foreach_remove(ids->by_inner, is_gone, unknown);
    g_hash_table_foreach(unknown, learn_id, ids);
}

pid_t task_ids_translate(struct task_ids *ids, pid_t inner)
{
    if (!ids->by_inner || inner <= 0)
        return MAX(inner, 0);
    if (!g_hash_table_contains(ids->by_inner, GINT_TO_POINTER(inner)))
        learn_ids(ids);
    return GPOINTER_TO_INT(g_hash_table_lookup(ids->by_inner, GINT_TO_POINTER(inner)));
}
