// The calls of a launched command, whose Rubies count them themselves (extension/protocol.h).
#include "base/clock.h"
#include "sampler/extension/counted.h"
#include "sampler/extension/mailbox.h"

#define MAX_PROCESSES      1024
#define DATAGRAMS_PER_TURN 64
#define COUNTS_INTERVAL_NS (200 * NS_PER_MS)
#define STEPS_INTERVAL_NS  (10 * NS_PER_MS)
#define RETRY_NS           NS_PER_MS
// The command is held up for a printer that is behind, but not for one that has stopped.
#define MAX_HOLD_UP_NS NS_PER_SECOND
// A Ruby that still runs, and is younger than this, may yet load the extension.
#define BOOT_NS NS_PER_SECOND

#define NOT_LOADED                                                                                 \
    "it did not load the extension that counts calls, which takes RUBYOPT and a Ruby that can "    \
    "load extensions; with --pid, a Ruby's USDT probes are used instead"

struct counting {
    struct counting_tools tools;
    int socket_fd;
    GPtrArray *processes; // of struct counted, the oldest first
    GHashTable *silent;   // by pid: the instance of each Ruby that has yet to call
    uint64_t targets_version;
    int64_t harvest_due_ns;
    int64_t backlog_since_ns; // 0 without one
};

// Attached to a target that `silent` has had, or need not have.
static G_DEFINE_QUARK(extension, surveyed)

    static void *create(const struct source_context *context)
{
    struct counting *counting = g_new(struct counting, 1);

    *counting = (struct counting){
        .tools.context = context,
        .socket_fd = context->options->extension_socket ?: -1,
        .processes = g_ptr_array_new_with_free_func((GDestroyNotify)counted_free),
        .silent = g_hash_table_new(NULL, NULL),
    };
    if (counting->socket_fd >= 0) {
        counting->tools.answers.reader = ruby_reader_new();
        counting->tools.stack = ruby_stack_new();
    }
    return counting;
}

static void destroy(void *state)
{
    struct counting *counting = state;

    g_ptr_array_unref(counting->processes);
    g_hash_table_unref(counting->silent);
    ruby_reader_free(counting->tools.answers.reader);
    ruby_stack_free(counting->tools.stack);
    g_free(counting);
}

static struct counted *process_at(const struct counting *counting, guint index)
{
    return counting->processes->pdata[index];
}

static struct counted *find(const struct counting *counting, pid_t pid)
{
    for (guint i = counting->processes->len; i-- > 0;) {
        if (process_at(counting, i)->harvest.pid == pid)
            return process_at(counting, i);
    }
    return NULL;
}

static void enlist(struct counting *counting, const struct datagram *datagram)
{
    struct counted *earlier = find(counting, datagram->pid);

    if (earlier) // before an exec
        earlier->has_ended = true;
    if (counting->processes->len < MAX_PROCESSES) {
        g_ptr_array_add(counting->processes,
                        counted_new(&counting->tools, datagram->pid, datagram->file));
        return;
    }
    mailbox_close(datagram->file);
    counted_leave_out(
        &counting->tools, datagram->pid,
        "calls are counted in at most " G_STRINGIFY(MAX_PROCESSES) " processes at once");
}

static void take_datagram(struct counting *counting, const struct datagram *datagram)
{
    // One that has failed waits for no answer, and may have left the scope by ending. Such news is
    // only a note, so it is taken from any process that has the socket.
    if ((datagram->failure && !counting->tools.type) ||
        (datagram->file &&
         (!counting->tools.type ||
          !kernel_scope_contains(counting->tools.context->kernel, datagram->pid)))) {
        if (datagram->file)
            mailbox_close(datagram->file);
        return;
    }
    if (datagram->file) {
        enlist(counting, datagram);
    } else if (datagram->failure) {
        g_autofree char *reason = g_strconcat(
            "it cannot share memory with rbloupe: ", g_strerror(datagram->failure), NULL);
        counted_leave_out(&counting->tools, datagram->pid, reason);
    }

    struct counted *counted = find(counting, datagram->pid);
    if (counted)
        counted_answer(counted);
}

// A fork calls only once it calls a method, and most just run another program.
static void note_if_new(struct target *target, void *data)
{
    struct counting *counting = data;

    if (!target->instance || target->fork_site.parent || !target->parent ||
        g_datalist_id_get_data(&target->attached, surveyed_quark()))
        return;
    g_datalist_id_set_data(&target->attached, surveyed_quark(), target);
    g_hash_table_insert(counting->silent, GINT_TO_POINTER(target->ruby.memory.pid),
                        GSIZE_TO_POINTER(target->instance));
}

static void find_silent(struct counting *counting, bool is_edge, int64_t now_ns)
{
    struct targets *targets = counting->tools.context->targets;
    GHashTableIter all;
    void *key;
    void *value;

    g_hash_table_iter_init(&all, counting->silent);
    while (g_hash_table_iter_next(&all, &key, &value)) {
        const pid_t pid = GPOINTER_TO_INT(key);
        const struct target *target = targets_by_pid(targets, pid);
        const struct counted *counted = find(counting, pid);
        const bool is_gone = !target || target->instance != GPOINTER_TO_SIZE(value);

        if (counted && (!counted->instance || counted->instance == GPOINTER_TO_SIZE(value))) {
            g_hash_table_iter_remove(&all);
        } else if (is_gone || (is_edge && now_ns - target->found_ns > BOOT_NS)) {
            counted_leave_out(&counting->tools, pid, NOT_LOADED);
            g_hash_table_iter_remove(&all);
        }
    }
}

static bool must_hold_up(struct counting *counting, int64_t now_ns)
{
    if (!subscriptions_are_behind(counting->tools.context->subscriptions)) {
        counting->backlog_since_ns = 0;
        return false;
    }
    if (!counting->backlog_since_ns)
        counting->backlog_since_ns = now_ns;
    return now_ns - counting->backlog_since_ns < MAX_HOLD_UP_NS;
}

// In the order of their times, across processes. Returns whether none is left.
static bool hand_out_steps(struct counting *counting, bool is_edge)
{
    for (guint i = 0; i < counting->processes->len; i++) {
        if (process_at(counting, i)->instance)
            harvest_look_for_steps(&process_at(counting, i)->harvest);
    }
    for (const int64_t now_ns = clock_now_ns(); is_edge || !must_hold_up(counting, now_ns);) {
        struct harvest *first = NULL;
        int64_t first_ns = INT64_MAX;
        int64_t second_ns = INT64_MAX;

        for (guint i = 0; i < counting->processes->len; i++) {
            struct harvest *harvest = &process_at(counting, i)->harvest;
            const int64_t time_ns = harvest_next_step_ns(harvest, now_ns);

            second_ns = MIN(second_ns, MAX(first_ns, time_ns));
            first = time_ns < first_ns ? harvest : first;
            first_ns = MIN(first_ns, time_ns);
        }
        if (!first)
            return true;
        harvest_steps(first, second_ns, now_ns);
    }
    return false;
}

static void harvest_all(struct counting *counting, const struct turn *turn)
{
    const bool has_steps = counting->tools.type == &own_call_steps_type;

    for (guint i = 0; i < counting->processes->len; i++)
        counted_update(process_at(counting, i), turn->now_ns);

    const bool is_whole = !has_steps || hand_out_steps(counting, turn->is_edge);
    for (guint i = counting->processes->len; i-- > 0;) {
        if (process_at(counting, i)->has_ended && is_whole)
            g_ptr_array_remove_index(counting->processes, i);
    }
    counting->harvest_due_ns = turn->now_ns + STEPS_INTERVAL_NS;
    // However large the trees are, most of the time is left for questions.
    if (!has_steps)
        counting->harvest_due_ns += COUNTS_INTERVAL_NS + 4 * (clock_now_ns() - turn->now_ns);
}

// Returns whether some process waits for its welcome.
static bool answer_postponed(const struct counting *counting, bool with_all)
{
    bool is_any_waiting = false;

    for (guint i = 0; i < counting->processes->len; i++) {
        struct counted *counted = process_at(counting, i);

        if (with_all || !counted->instance)
            counted_answer(counted);
        is_any_waiting |= !counted->instance && !counted->has_ended;
    }
    return is_any_waiting;
}

static const struct profile_type *wanted_type(const GPtrArray *subscriptions)
{
    if (subscriptions_want(subscriptions, &own_call_steps_type, NULL))
        return &own_call_steps_type;
    return subscriptions_want(subscriptions, &own_calls_type, NULL) ? &own_calls_type : NULL;
}

static int64_t update(void *state, struct turn *turn)
{
    struct counting *counting = state;
    const struct source_context *context = counting->tools.context;
    const uint64_t version = targets_version(context->targets);
    const bool has_news = version != counting->targets_version;
    struct datagram datagram;

    if (counting->socket_fd < 0)
        return INT64_MAX;
    counting->tools.type = wanted_type(context->subscriptions);
    if (!counting->tools.type)
        g_ptr_array_set_size(counting->processes, 0);
    if (has_news)
        targets_each(context->targets, note_if_new, counting);
    counting->targets_version = version;
    for (int i = 0; i < DATAGRAMS_PER_TURN && mailbox_receive(counting->socket_fd, &datagram); i++)
        take_datagram(counting, &datagram);
    if (!counting->tools.type)
        return INT64_MAX;

    const bool is_due = turn->is_edge || turn->now_ns >= counting->harvest_due_ns;
    turn->wants_quick_news = true;
    find_silent(counting, turn->is_edge, turn->now_ns);
    if (is_due)
        harvest_all(counting, turn);
    return answer_postponed(counting, is_due) ? clock_now_ns() + RETRY_NS
                                              : counting->harvest_due_ns;
}

static struct type_support support(const struct target *target,
                                   const struct profile_type *type G_GNUC_UNUSED)
{
    const char *obstacle = counted_obstacle(target);

    return (struct type_support){.source = obstacle ? NULL : "extension", .obstacle = obstacle};
}

static int socket_fd(const void *state)
{
    return ((const struct counting *)state)->socket_fd;
}

static uint64_t lost(const void *state)
{
    return ((const struct counting *)state)->tools.lost;
}

const struct source extension_source = {
    "extension", create, destroy, update, support, .fd = socket_fd, .lost = lost,
};
