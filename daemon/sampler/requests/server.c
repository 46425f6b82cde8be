// The kernel reports every frame with a role as a level of its fiber, and knows no names. Here a
// request is the outermost level whose entry points name an endpoint. A level within it may make
// that name more exact, as a route does, but is never a second request.
//
// A stall has the same event delivered again. So whatever reads the target comes first, and can be
// done twice.
#include "sampler/requests/server.h"

#include <string.h>

#include "bpf/walk/entry_point.h"
#include "process/shortage.h"
#include "process/tasks.h"
#include "sampler/requests/open_request.h"
#include "sampler/requests/sent_stacks.h"

// A request's wait for the GVL is charged at least this often, so older holders are of no use.
#define CHARGE_NS         NS_PER_SECOND
#define HOLDERS_LIFE_NS   (4 * CHARGE_NS)
#define FIRST_LOOK_NS     (100 * NS_PER_MS) // within which a thread that is not asleep gets one
#define MAX_WAITING_TICKS 1024              // of one thread

#define EVENTS_LOST "rbloupe fell behind, or more requests ran at once than it can follow"
#define FIBER_LOST  "a fiber's request ended unseen, with no system call after its last wait"
#define UNDER_ZJIT  "ZJIT does not keep its frames' code on the stack"

struct fiber {
    struct request_fiber_key key;
    uint32_t next_sequence;
    uint64_t values;
    bool is_suspended;
    bool seemed_dead;
    bool is_sleeper;          // the kernel has yet to see it (sleepers.h)
    int64_t switches;         // of a sleeper's thread
    char *inherited_endpoint; // that of the request which this process was forked in
    struct open_request *request;
};

// The timers' samples come through another ring, mostly ahead of the events.
struct native_ticks {
    uint64_t context; // of its latest event
    GQueue waiting;
};

struct server {
    const struct server_tools *tools;
    pid_t pid;
    uint64_t instance;
    bool has_served;
    int64_t check_due_ns;
    GHashTable *fibers;  // by context
    GHashTable *threads; // of struct native_ticks, by tid
    struct sent_stacks *stacks;
    struct gvl_holders *holders;
    struct counting counting;
    bool has_stale_frames;
};

static void fiber_free(void *item)
{
    struct fiber *fiber = item;

    open_request_free(fiber->request);
    g_free(fiber->inherited_endpoint);
    g_free(fiber);
}

static void native_ticks_free(void *item)
{
    g_queue_clear_full(&((struct native_ticks *)item)->waiting, g_free);
    g_free(item);
}

struct server *server_new(const struct server_tools *tools, const struct target *target,
                          const struct server *parent)
{
    struct server *server = g_new(struct server, 1);

    *server = (struct server){
        .tools = tools,
        .pid = target->ruby.memory.pid,
        .instance = target->instance,
        .fibers = g_hash_table_new_full(NULL, NULL, NULL, fiber_free),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, native_ticks_free),
        .stacks = sent_stacks_new(),
        .holders = gvl_holders_new(),
    };
    counting_init(&server->counting, request_looks_tick_ns(tools->looks),
                  tools->context->period_ns);
    if (parent)
        counting_inherit(&server->counting, &parent->counting, (int64_t)target->instance);
    return server;
}

static void forget_in_kernel(void *context G_GNUC_UNUSED, void *fiber, void *looks)
{
    request_looks_forget_fiber(looks, &((const struct fiber *)fiber)->key);
}

void server_free(struct server *server)
{
    g_hash_table_foreach(server->fibers, forget_in_kernel, (void *)server->tools->looks);
    g_hash_table_unref(server->fibers);
    g_hash_table_unref(server->threads);
    sent_stacks_free(server->stacks);
    gvl_holders_free(server->holders);
    counting_clear(&server->counting);
    g_free(server);
}

uint64_t server_instance(const struct server *server)
{
    return server->instance;
}

struct target *server_target(const struct server *server)
{
    struct target *target = targets_by_pid(server->tools->context->targets, server->pid);

    return target && target->instance == server->instance ? target : NULL;
}

bool server_has_served(const struct server *server)
{
    return server->has_served;
}

static struct stack_namer namer_of(const struct server *server)
{
    return (struct stack_namer){server_target(server), server->tools->room, server->tools->pool};
}

static struct fiber *find_fiber(const struct server *server, uint64_t context)
{
    return g_hash_table_lookup(server->fibers, GSIZE_TO_POINTER(context));
}

static struct native_ticks *ticks_of(const struct server *server, uint32_t tid)
{
    struct native_ticks *ticks = g_hash_table_lookup(server->threads, GUINT_TO_POINTER(tid));

    if (!ticks) {
        ticks = g_new0(struct native_ticks, 1);
        g_hash_table_insert(server->threads, GUINT_TO_POINTER(tid), ticks);
    }
    return ticks;
}

void server_take_sleeper(struct server *server, const struct sleeper *sleeper)
{
    const struct request_fiber_key key = {server->instance, sleeper->context,
                                          (uint64_t)server->pid};

    if (find_fiber(server, key.context) || request_looks_have_fiber(server->tools->looks, &key))
        return;

    struct fiber *fiber = g_new(struct fiber, 1);
    *fiber = (struct fiber){
        .key = key,
        .is_sleeper = true,
        .switches = sleeper->switches,
        .request = open_request_of_sleeper(sleeper, server->pid, server->tools->context->period_ns),
    };
    g_hash_table_insert(server->fibers, GSIZE_TO_POINTER(key.context), fiber);
}

void server_take_tick(struct server *server, const struct raw_sample *raw)
{
    GQueue *waiting = &ticks_of(server, raw->tid)->waiting;

    if (waiting->length < MAX_WAITING_TICKS)
        g_queue_push_tail(waiting, g_memdup2(raw, RAW_SAMPLE_SIZE(raw->depth)));
}

static void pass_on_ticks(const struct server *server, struct native_ticks *ticks, int64_t to_ns)
{
    const struct fiber *fiber = find_fiber(server, ticks->context);

    for (struct raw_sample *raw;
         (raw = g_queue_peek_head(&ticks->waiting)) && (int64_t)raw->time_ns <= to_ns;) {
        g_queue_pop_head(&ticks->waiting);
        if (fiber && fiber->request && !fiber->is_suspended)
            timeline_add_tick(fiber->request->timeline, raw);
        else
            g_free(raw);
    }
}

static void settle(const struct server *server, const struct open_request *request)
{
    const struct stack_namer namer = namer_of(server);

    timeline_settle(request->timeline, &namer);
}

static bool is_slow(const struct server *server, const struct open_request *request)
{
    return timeline_length_ns(request->timeline) >= server->tools->slow_ns;
}

static void end_request(struct server *server, struct fiber *fiber, int64_t end_ns)
{
    struct open_request *request = fiber->request;

    open_request_advance(request, end_ns, server->holders);
    if (is_slow(server, request))
        settle(server, request);

    g_autoptr(slow_request_t) slow =
        is_slow(server, request) ? open_request_describe(request, false) : NULL;
    struct request_end end = {.duration_ns = timeline_length_ns(request->timeline),
                              .cpu_ns = request->cpu_ns,
                              .waits = waits_count(request->waits),
                              .slow = slow};

    request->sighting.endpoint = labels_find(request->labels, "endpoint");
    request->sighting.duration_ns = end.duration_ns;
    counting_judge(&server->counting, &request->sighting, &end);
    end.is_uncounted |= server->has_stale_frames;
    subscriptions_deliver(server->tools->context->subscriptions, &requests_type,
                          &(struct sample){.time_ns = end_ns,
                                           .pid = request->pid,
                                           .tid = request->tid,
                                           .labels = request->labels,
                                           .request = &end});
    g_clear_pointer(&fiber->request, open_request_free);
}

// The labels by the first `points` of the walk's entry points. Borrowed, until the next call.
static const struct labels *labels_by(struct target *target, const struct raw_sample *walk,
                                      uint32_t points)
{
    if (points >= walk->entry_point_count)
        return labeller_of_sample(target->labeller, &target->ruby, walk, "");

    g_autofree struct raw_sample *outer = g_new(struct raw_sample, 1);
    memcpy(outer, walk, RAW_SAMPLE_SIZE(0));
    outer->entry_point_count = points;
    outer->depth = 0;
    return labeller_of_sample(target->labeller, &target->ruby, outer, "");
}

static const char *endpoint_by(struct target *target, const struct raw_sample *walk,
                               uint32_t points)
{
    return points ? labels_find(labels_by(target, walk, points), "endpoint") : NULL;
}

// Which of the levels that begin is the request, given that the walk as a whole names one.
static uint8_t request_level(struct target *target, const struct request_event *begin,
                             const struct raw_sample *walk)
{
    const uint8_t first = MAX(begin->from_level, begin->begin.inherited);
    uint8_t level = first;

    while (level + 1 < begin->to_level && begin->begin.points[level] < walk->entry_point_count &&
           !endpoint_by(target, walk, begin->begin.points[level]))
        level++;
    // Around an app, a server has no entry point. Seen alone, it would have been the request.
    if (level > first && begin->begin.roles[level] == RAW_ROLE_RACK_APP &&
        begin->begin.roles[level - 1] == RAW_ROLE_RACK_SERVER)
        level--;
    return level;
}

static void name_request(struct open_request *request, const struct request_event *begin,
                         const struct raw_sample *walk, const struct labels *labels)
{
    const uint8_t innermost = begin->to_level - 1;
    const enum raw_role role = walk->entry_points[walk->entry_point_count - 1].role;
    const char *endpoint = labels_find(labels, "endpoint");
    const char *so_far = labels_find(request->labels, "endpoint");
    // After a route's block, its frame may call code that names only the app.
    const bool says_less = g_str_equal(endpoint, FRAME_UNKNOWN) ||
                           (g_str_has_prefix(so_far, endpoint) && so_far[strlen(endpoint)] == ' ');

    if (request->has_final_name || innermost < request->naming_level || says_less)
        return;
    // The action that renders an error, after the one that raised it, is not the endpoint.
    request->has_final_name = !entry_role_is_rack(role) && role != RAW_ROLE_PERFORM;
    if (labels == request->labels && begin->from_level > request->level)
        return;
    labels_unref(request->labels);
    request->labels = labels_ref(labels);
    request->naming_level = innermost;
    request->has_sighting = false;
    while (request->naming_level > request->level &&
           begin->begin.roles[request->naming_level] == RAW_ROLE_PERFORM)
        request->naming_level--;
    request->sighting.lacks_route = entry_role_is_rack(begin->begin.roles[request->naming_level]);
}

// Its request has ended unseen, some time after its thread was last found asleep.
static void end_sleeper(struct server *server, struct fiber *fiber)
{
    const struct timeline *timeline = fiber->request->timeline;

    end_request(server, fiber, timeline_start_ns(timeline) + timeline_length_ns(timeline));
    fiber->is_sleeper = false;
}

// It is still in the same request only if the kernel's very first look at its thread finds that.
static void wake_sleeper(struct server *server, struct fiber *fiber,
                         const struct request_event *begin, const struct raw_sample *walk,
                         const char *endpoint)
{
    struct open_request *request = fiber->request;

    if (!begin->is_first_look ||
        g_strcmp0(endpoint, labels_find(request->labels, "endpoint")) != 0) {
        end_sleeper(server, fiber);
        return;
    }
    request->level = request->naming_level = request_level(server_target(server), begin, walk);
    open_request_follow(request, begin, NULL, server->holders);
    fiber->is_sleeper = false;
}

// A thread that is first seen later than this was asleep outside a request, or is new.
static bool may_predate_looks(const struct server *server, struct target *target,
                              const struct request_event *begin)
{
    const int64_t sought_ns = sleepers_sought_ns(target);

    return begin->is_first_look && !target->fork_site.parent &&
           (sought_ns < server->tools->looking_from_ns ||
            (int64_t)begin->time_ns < sought_ns + FIRST_LOOK_NS);
}

static void begin_levels(struct server *server, struct fiber *fiber,
                         const struct request_event *begin, const struct raw_sample *walk)
{
    struct target *target = server_target(server);
    struct sample sample;

    fiber->values = begin->begin.values;
    if (!target || !walk)
        return;
    // The kernel says only once that code is new, and that may not outlive the next collection.
    if (begin->has_news)
        target_name_sample(target, walk, server->tools->room, &sample);

    g_autoptr(const_labels) labels = labels_ref(labels_by(target, walk, walk->entry_point_count));
    const char *endpoint = labels_find(labels, "endpoint");
    if (fiber->request && fiber->is_sleeper)
        wake_sleeper(server, fiber, begin, walk, endpoint);
    if (!endpoint && walk->entry_point_count == 1 &&
        walk->entry_points[0].role == RAW_ROLE_RACK_SERVER && server->has_served)
        kernel_ignore_servers(server->tools->context->kernel, server->pid);
    if (begin->begin.inherited && !fiber->inherited_endpoint)
        fiber->inherited_endpoint =
            g_strdup(endpoint_by(target, walk, begin->begin.points[begin->begin.inherited - 1]));
    if (!endpoint || begin->begin.inherited >= begin->to_level ||
        g_strcmp0(endpoint, fiber->inherited_endpoint) == 0)
        return;
    if (!fiber->request) {
        const uint8_t level = request_level(target, begin, walk);
        fiber->request = open_request_new(begin, level, labels, server->tools->context->period_ns);
        fiber->request->may_be_older = may_predate_looks(server, target, begin);
    }
    name_request(fiber->request, begin, walk, labels);
    server->has_served = true;
    server->has_stale_frames = target->ruby.vm->walk.context_machine_stack &&
                               g_strcmp0(labels_find(labels, "jit"), "zjit") == 0;
    if (labels_find(labels, "thread"))
        gvl_holders_name(server->holders, begin->thread, labels_find(labels, "thread"));
}

static void note_holder(const struct server *server, const struct request_event *event,
                        const struct raw_sample *walk)
{
    struct target *target = server_target(server);
    struct sample sample;

    if (walk && target) {
        target_name_sample(target, walk, server->tools->room, &sample);

        g_autofree char *title =
            thread_title(labels_find(sample.labels, "thread"), sample.frames[sample.depth - 1]);
        gvl_holders_name(server->holders, event->thread, title);
    }
    gvl_holders_note(server->holders, event->thread, (int64_t)event->time_ns);
}

// After a gap in its events, a fiber is known again only from its next beginning.
static struct fiber *fiber_of(struct server *server, const struct request_event *event)
{
    struct fiber *fiber = find_fiber(server, event->fiber.context);

    if (fiber && fiber->next_sequence == event->sequence)
        return fiber;
    if (fiber || event->sequence)
        counting_spoil(&server->counting, EVENTS_LOST);
    if (event->kind != REQUEST_BEGIN) {
        g_hash_table_remove(server->fibers, GSIZE_TO_POINTER(event->fiber.context));
        return NULL;
    }
    fiber = g_new(struct fiber, 1);
    *fiber = (struct fiber){.key = event->fiber, .next_sequence = event->sequence};
    g_hash_table_insert(server->fibers, GSIZE_TO_POINTER(event->fiber.context), fiber);
    return fiber;
}

static void take_fiber_event(struct server *server, struct fiber *fiber,
                             const struct request_event *event, const struct raw_sample *walk)
{
    const bool has_stack = event->kind == REQUEST_PAUSE || event->kind == REQUEST_EXCHANGE;

    if (fiber->request && timeline_is_full(fiber->request->timeline))
        settle(server, fiber->request);
    if (event->kind == REQUEST_BEGIN) {
        begin_levels(server, fiber, event, walk);
    } else if (fiber->request && event->kind == REQUEST_END) {
        open_request_note_end(fiber->request, event);
        if (event->from_level <= fiber->request->level)
            end_request(server, fiber, (int64_t)event->time_ns);
    } else if (fiber->request) {
        open_request_follow(fiber->request, event,
                            has_stack ? sent_stacks_find(server->stacks, event->wait.stack) : NULL,
                            server->holders);
    }
    fiber->next_sequence++;
    fiber->is_suspended = event->kind == REQUEST_PAUSE && event->pause == PAUSE_SUSPENDED;
    fiber->seemed_dead = false;
    if (event->kind == REQUEST_END && event->from_level == 0)
        g_hash_table_remove(server->fibers, GSIZE_TO_POINTER(event->fiber.context));
}

void server_take_event(struct server *server, const struct request_event *event,
                       const struct raw_sample *walk)
{
    if (event->kind == REQUEST_GVL_HELD) {
        note_holder(server, event, walk);
        return;
    }
    sent_stacks_age(server->stacks, (int64_t)event->time_ns);
    if (walk && event->kind != REQUEST_BEGIN) {
        const struct stack_namer namer = namer_of(server);
        sent_stacks_add(server->stacks, event->wait.stack, stack_namer_name(&namer, walk));
    }

    struct native_ticks *ticks = ticks_of(server, event->tid);
    pass_on_ticks(server, ticks, (int64_t)event->time_ns);
    ticks->context = event->fiber.context;

    struct fiber *fiber = fiber_of(server, event);
    if (fiber)
        take_fiber_event(server, fiber, event, walk);
}

static gboolean has_left_kernel(void *context G_GNUC_UNUSED, void *item, void *looks)
{
    const struct fiber *fiber = item;

    return !fiber->is_sleeper && !request_looks_have_fiber(looks, &fiber->key);
}

void server_note_loss(struct server *server)
{
    counting_spoil(&server->counting, EVENTS_LOST);
    g_hash_table_foreach_remove(server->fibers, has_left_kernel, (void *)server->tools->looks);
}

static void pass_on_all_ticks(struct server *server, int64_t to_ns)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, server->threads);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct native_ticks *ticks = item;

        pass_on_ticks(server, ticks, to_ns);
        if (!ticks->waiting.length && !find_fiber(server, ticks->context))
            g_hash_table_iter_remove(&each);
    }
}

// A suspended fiber can be resumed and end between two looks, or be collected. Its last events may
// be on their way, so it must be found dead twice.
static bool has_died(struct fiber *fiber, const struct target *target)
{
    const unsigned mark = shortage_mark();
    const bool seemed_dead = fiber->seemed_dead;
    const uint64_t values =
        memory_word(&target->ruby.memory, fiber->key.context + CONTEXT_STACK * sizeof(uint64_t));

    fiber->seemed_dead = values != fiber->values && !shortage_since(mark);
    return seemed_dead && fiber->seemed_dead;
}

// A sleeper that has run, and that the kernel did not find in a request, is in none any more.
static void check_sleepers(struct server *server, int64_t drained_ns)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, server->fibers);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct fiber *fiber = item;
        const unsigned mark = shortage_mark();

        if (!fiber->is_sleeper)
            continue;
        if (task_switches_if_asleep(server->pid, (pid_t)fiber->request->tid) == fiber->switches) {
            open_request_advance(fiber->request, drained_ns, server->holders);
        } else if (!shortage_since(mark) &&
                   !request_looks_have_fiber(server->tools->looks, &fiber->key)) {
            end_sleeper(server, fiber);
            g_hash_table_iter_remove(&each);
        }
    }
}

static void check_fibers(struct server *server, const struct target *target, int64_t drained_ns)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, server->fibers);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct fiber *fiber = item;

        if (fiber->is_suspended && has_died(fiber, target)) {
            if (fiber->request)
                counting_spoil(&server->counting, FIBER_LOST);
            request_looks_forget_fiber(server->tools->looks, &fiber->key);
            g_hash_table_iter_remove(&each);
        } else if (fiber->request &&
                   drained_ns - timeline_start_ns(fiber->request->timeline) > CHARGE_NS) {
            open_request_advance(fiber->request, drained_ns, server->holders);
            settle(server, fiber->request);
        }
    }
}

void server_update(struct server *server, int64_t drained_ns)
{
    const struct target *target = server_target(server);

    counting_update(&server->counting, server->pid, clock_now_ns());
    if (!target || drained_ns < server->check_due_ns)
        return;
    pass_on_all_ticks(server, drained_ns);
    check_sleepers(server, drained_ns);
    check_fibers(server, target, drained_ns);
    sent_stacks_age(server->stacks, drained_ns);
    gvl_holders_forget_before(server->holders, drained_ns - HOLDERS_LIFE_NS);
    server->check_due_ns = drained_ns + CHARGE_NS / 2;
}

void server_list_slow(struct server *server, int64_t drained_ns, GPtrArray *requests)
{
    GHashTableIter each;

    pass_on_all_ticks(server, drained_ns);
    check_sleepers(server, drained_ns);
    g_hash_table_iter_init(&each, server->fibers);
    for (void *item; g_hash_table_iter_next(&each, NULL, &item);) {
        struct open_request *request = ((const struct fiber *)item)->request;

        if (!request || drained_ns - timeline_start_ns(request->timeline) < server->tools->slow_ns)
            continue;
        open_request_advance(request, drained_ns, server->holders);
        settle(server, request);

        struct slow_request *slow = open_request_describe(request, true);
        slow->context = request->may_be_older ? 0 : ((const struct fiber *)item)->key.context;
        g_ptr_array_add(requests, slow);
    }
}

void server_end_all(struct server *server, int64_t drained_ns)
{
    GHashTableIter each;

    g_hash_table_iter_init(&each, server->fibers);
    for (void *fiber; g_hash_table_iter_next(&each, NULL, &fiber);) {
        if (((const struct fiber *)fiber)->request)
            end_request(server, fiber, drained_ns);
    }
}

const char *server_obstacle(const struct server *server, int64_t now_ns)
{
    return server->has_stale_frames ? UNDER_ZJIT : counting_obstacle(&server->counting, now_ns);
}
