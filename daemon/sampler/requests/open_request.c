#include "sampler/requests/open_request.h"

struct open_request *open_request_new(const struct request_event *begin, uint8_t level,
                                      const struct labels *labels, int64_t period_ns)
{
    struct open_request *request = g_new(struct open_request, 1);

    *request = (struct open_request){
        .pid = (uint32_t)begin->fiber.pid,
        .tid = begin->tid,
        .labels = labels_ref(labels),
        .level = level,
        .naming_level = level,
        .sighting = {.start_ns = (int64_t)begin->time_ns,
                     .is_sure = true,
                     .sees_calls = begin->sees_calls},
        .timeline = timeline_new((int64_t)begin->time_ns, period_ns),
        .waits = waits_new(),
    };
    return request;
}

struct open_request *open_request_of_sleeper(const struct sleeper *sleeper, pid_t pid,
                                             int64_t period_ns)
{
    const struct request_event begin = {.time_ns = (uint64_t)clock_now_ns(),
                                        .fiber.pid = (uint64_t)pid,
                                        .tid = (uint32_t)sleeper->tid};
    struct open_request *request = open_request_new(&begin, 0, sleeper->labels, period_ns);

    request->may_be_older = true;
    waits_begin(request->waits, sleeper->peer, pooled_stack_place(sleeper->stack));
    timeline_change(request->timeline,
                    &(struct slice){0, sleeper->stack, sleeper->peer, THREAD_BLOCKED});
    return request;
}

void open_request_free(struct open_request *request)
{
    if (!request)
        return;
    labels_unref(request->labels);
    timeline_free(request->timeline);
    waits_free(request->waits);
    g_free(request);
}

void open_request_advance(struct open_request *request, int64_t to_ns,
                          const struct gvl_holders *holders)
{
    const int32_t state = timeline_present(request->timeline)->state;
    const int64_t time_ns = timeline_advance(request->timeline, to_ns, holders);

    if (state == THREAD_BLOCKED)
        waits_add_time(request->waits, time_ns);
    else if (state == STATE_NOT_KNOWN)
        request->cpu_ns = REQUEST_UNKNOWN;
    else if (state == THREAD_RUNNING && request->cpu_ns != REQUEST_UNKNOWN)
        request->cpu_ns += time_ns;
}

// Such a fiber has not given way to others: the one that it has resumed does its work.
static bool runs_another_fiber(const struct pooled_stack *stack)
{
    static const char *const methods[] = {"Fiber#resume",           "Enumerator#next",
                                          "Enumerator#peek",        "Enumerator#next_values",
                                          "Enumerator#peek_values", NULL};

    return stack && g_strv_contains(methods, stack->frames[0]->function->name);
}

static struct slice pause_of(const struct request_event *event, struct pooled_stack *stack,
                             char *peer, const struct gvl_holders *holders)
{
    if (event->pause == PAUSE_FOR_CPU)
        return (struct slice){.state = THREAD_CPU_WAIT};
    if (event->pause == PAUSE_FOR_GVL)
        return (struct slice){0, stack, gvl_holders_title(holders, event->wait.holder),
                              THREAD_GVL_WAIT};
    if (event->pause == PAUSE_SUSPENDED && runs_another_fiber(stack))
        return (struct slice){0, stack, NULL, STATE_NOT_KNOWN};
    return (struct slice){0, stack, peer, THREAD_BLOCKED};
}

void open_request_follow(struct open_request *request, const struct request_event *event,
                         struct pooled_stack *stack, const struct gvl_holders *holders)
{
    g_autoptr(GRefString) peer = peer_name(&event->peer);
    struct slice next = {.state = THREAD_RUNNING};

    if (event->kind == REQUEST_RESUME && event->resume.woken_ns) {
        open_request_advance(request, (int64_t)event->resume.woken_ns, holders);
        timeline_change(request->timeline,
                        &(struct slice){.stack = timeline_present(request->timeline)->stack,
                                        .state = THREAD_CPU_WAIT});
    }
    open_request_advance(request, (int64_t)event->time_ns, holders);
    if (event->kind == REQUEST_PAUSE)
        next = pause_of(event, stack, peer, holders);
    if (next.state == THREAD_BLOCKED && peer && event->sees_calls)
        waits_continue(request->waits, peer, pooled_stack_place(stack));
    else if (next.state == THREAD_BLOCKED || event->kind == REQUEST_EXCHANGE)
        waits_begin(request->waits, peer, pooled_stack_place(stack));
    timeline_change(request->timeline, &next);
}

static void note_sighting(struct open_request *request, const struct request_event *end,
                          uint8_t level)
{
    request->sighting.is_sure = end->sure_levels >> level & 1;
    request->sighting.seen_ns = end->end.seen_us[level] * NS_PER_US;
    request->sighting.names_only = level != request->level;
    request->has_sighting = true;
}

// If the request itself was seen by chance, that matters more than how it came by its name.
void open_request_note_end(struct open_request *request, const struct request_event *end)
{
    if (!request->has_sighting && end->from_level <= request->naming_level &&
        request->naming_level < end->to_level)
        note_sighting(request, end, request->naming_level);
    if (end->from_level <= request->level && !(end->sure_levels >> request->level & 1) &&
        end->end.seen_us[request->level] * NS_PER_US < FAST_TIMER_NS)
        note_sighting(request, end, request->level);
}

struct slow_request *open_request_describe(struct open_request *request, bool is_running)
{
    struct slow_request *slow = slow_request_new();
    const struct sample owner = {
        .pid = request->pid, .tid = request->tid, .labels = request->labels};

    while (!request->id)
        request->id = g_random_int();
    slow->id = request->id;
    slow->labels = labels_ref(request->labels);
    slow->start_ns =
        clock_read_ns(CLOCK_REALTIME) - (clock_now_ns() - timeline_start_ns(request->timeline));
    slow->duration_ns = timeline_length_ns(request->timeline);
    slow->is_running = is_running;
    slow->profile = timeline_profile(request->timeline, &owner, slow->start_ns);
    slow->may_be_older = request->may_be_older;
    waits_list(request->waits, slow->waits);
    return slow;
}
