// Wall time: at each tick, looks at every thread of the processes that subscriptions want.
#include "base/clock.h"
#include "sampler/source.h"
#include "sampler/wall/prompt_wakeups.h"
#include "sampler/wall/roster.h"

// Labels are checked, and the time of threads that have not changed is handed out, this often.
#define ROUND_NS NS_PER_SECOND
// Ticks are spaced out so as to take at most a quarter of the thread's time, bursts aside.
#define REST_PER_WORK 4
#define MAX_CREDIT_NS NS_PER_SECOND
#define GAP                                                                                        \
    "rbloupe was held up; the threads that ran meanwhile are " FRAME_NOT_OBSERVED                  \
    ", and those that began or ended lack that time"

struct wall {
    struct kernel *kernel;
    struct targets *targets;
    int64_t period_ns;
    struct wall_tools tools;
    GHashTable *rosters; // by pid
    bool is_attached;
    char *failure;
    uint64_t targets_version;
    int64_t last_tick_ns; // that reached every roster
    int64_t tick_due_ns;
    int64_t round_due_ns;
    int64_t rested_ns; // when all the ticks' work will have been made up for

    // What load() leaves for the sampler's thread:
    GMutex loading;
    struct schedule *_Atomic loaded;
    const char *_Atomic load_failure; // interned
};

static void *create(const struct source_context *context)
{
    struct wall *wall = g_new0(struct wall, 1);

    wall->kernel = context->kernel;
    wall->targets = context->targets;
    wall->period_ns = context->period_ns;
    wall->tools.subscriptions = context->subscriptions;
    wall->rosters = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)roster_free);
    g_mutex_init(&wall->loading);
    return wall;
}

static void stop(struct wall *wall)
{
    g_hash_table_remove_all(wall->rosters);
    g_clear_pointer(&wall->failure, g_free);
    if (!wall->is_attached)
        return;
    schedule_detach(wall->tools.schedule);
    g_clear_pointer(&wall->tools.reader, ruby_reader_free);
    g_clear_pointer(&wall->tools.stack, ruby_stack_free);
    wall->is_attached = false;
}

static void destroy(void *state)
{
    struct wall *wall = state;

    stop(wall);
    schedule_unload(wall->loaded);
    g_hash_table_unref(wall->rosters);
    g_mutex_clear(&wall->loading);
    g_free(wall);
}

static void load(void *state, const struct interest *interest G_GNUC_UNUSED)
{
    struct wall *wall = state;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) loading = g_mutex_locker_new(&wall->loading);
    g_autoptr(GError) error = NULL;

    if (!wall->loaded)
        wall->loaded = schedule_load(wall->kernel, &error);
    if (error)
        wall->load_failure = g_intern_string(error->message);
}

static void start(struct wall *wall, int64_t now_ns)
{
    g_autoptr(GError) error = NULL;

    wall->tools.schedule = wall->loaded;
    wall->last_tick_ns = now_ns;
    g_clear_pointer(&wall->failure, g_free);
    if (!wall->tools.schedule || !schedule_attach(wall->tools.schedule, &error)) {
        wall->failure = g_strconcat("rbloupe ", error ? error->message : wall->load_failure, NULL);
        return;
    }
    wall->tools.reader = ruby_reader_new();
    wall->tools.stack = ruby_stack_new();
    wall->is_attached = true;
}

static struct type_support support(const struct target *target,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    return target->ruby.vm->threads.list ? (struct type_support){.source = "scheduler"}
                                         : (struct type_support){.obstacle = RUBY_NO_THREADS};
}

static void enlist_if_wanted(struct target *target, void *data)
{
    struct wall *wall = data;
    void *key = GINT_TO_POINTER(target->ruby.memory.pid);

    if (target->status != PROCESS_PROFILING)
        return;
    const struct labels *labels = labeller_of_late(target->labeller, &target->ruby);
    const char *obstacle = wall->failure ? wall->failure : support(target, NULL).obstacle;
    const struct roster *roster = g_hash_table_lookup(wall->rosters, key);

    subscriptions_cover(wall->tools.subscriptions, &profile_types[PROFILE_WALL], labels, obstacle);
    if (obstacle ||
        !subscriptions_want(wall->tools.subscriptions, &profile_types[PROFILE_WALL], labels))
        g_hash_table_remove(wall->rosters, key);
    else if (!roster || !roster_is_of(roster, target))
        g_hash_table_insert(wall->rosters, key,
                            roster_new(&wall->tools, target, wall->last_tick_ns));
}

static void look_at_all(struct wall *wall, const struct tick *tick)
{
    GHashTableIter each;
    void *pid;
    void *roster;

    g_hash_table_iter_init(&each, wall->rosters);
    while (g_hash_table_iter_next(&each, &pid, &roster)) {
        struct target *target = targets_by_pid(wall->targets, GPOINTER_TO_INT(pid));
        if (target && tick_follows_gap(tick, roster_charged_ns(roster)))
            subscriptions_note(wall->tools.subscriptions, &profile_types[PROFILE_WALL],
                               labeller_of_late(target->labeller, &target->ruby), GAP);
        if (target && roster_is_of(roster, target))
            roster_tick(roster, target, tick);
        else
            g_hash_table_iter_remove(&each);
    }
}

// At a steady beat, ticks would keep step with a program that sleeps for about as long.
static void plan_next_tick(struct wall *wall, int64_t now_ns, int64_t work_ns)
{
    wall->rested_ns = MAX(wall->rested_ns, now_ns - MAX_CREDIT_NS) + work_ns * REST_PER_WORK;
    wall->tick_due_ns = MAX(wall->rested_ns, now_ns + (int64_t)((double)wall->period_ns *
                                                                g_random_double_range(0.5, 1.5)));
    if (wall->is_attached)
        schedule_announce_tick(wall->tools.schedule, wall->tick_due_ns);
}

static void tick(struct wall *wall, bool is_edge, int64_t now_ns)
{
    const int64_t cpu_before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct tick tick = {.due_ns = wall->tick_due_ns, .to_ns = now_ns};

    tick.ends_round =
        is_edge || now_ns >= wall->round_due_ns || tick_follows_gap(&tick, wall->last_tick_ns);
    // Each step is marked as done only afterwards, so that one that stalls is done again.
    if (tick.ends_round || wall->targets_version != targets_version(wall->targets)) {
        targets_each(wall->targets, enlist_if_wanted, wall);
        wall->targets_version = targets_version(wall->targets);
    }
    look_at_all(wall, &tick);
    wall->last_tick_ns = now_ns;
    if (tick.ends_round)
        wall->round_due_ns = now_ns + ROUND_NS;
    plan_next_tick(wall, now_ns, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before_ns);
}

static int64_t update(void *state, struct turn *turn)
{
    struct wall *wall = state;
    const bool is_edge = turn->is_edge;
    const int64_t now_ns = turn->now_ns;

    if (!subscriptions_want(wall->tools.subscriptions, &profile_types[PROFILE_WALL], NULL)) {
        prompt_wakeups_set(false);
        stop(wall);
        return INT64_MAX;
    }
    if (!wall->is_attached && is_edge && (wall->loaded || wall->load_failure))
        start(wall, now_ns);
    if (!wall->is_attached && !wall->failure)
        return INT64_MAX;
    prompt_wakeups_set(wall->is_attached);
    // With nothing to look at, only news of a process is worth a wake-up.
    const bool is_idle = g_hash_table_size(wall->rosters) == 0;
    if (is_idle)
        wall->last_tick_ns = now_ns;
    if (is_edge || is_idle || now_ns >= wall->tick_due_ns)
        tick(wall, is_edge, now_ns);
    return g_hash_table_size(wall->rosters) ? wall->tick_due_ns : wall->round_due_ns;
}

const struct source wall_source = {"wall", create, destroy, update, support, .load = load};
