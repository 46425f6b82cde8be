// A reading counts only if its frame is still on the stack, and if it lies between the start of the
// process and the moment at which that stack was read. That rules out a later request's, a parent
// process's, and one from another clock or in another unit.
#include "inspect/threads/request_start.h"

#include <string.h>

#include "base/clock.h"
#include "process/clocks.h"
#include "ruby/heap/locals.h"
#include "ruby/object.h"

#define MAX_EVENTS      64 // that are under way at once
#define MAX_SUBSCRIBERS 64
#define MAX_READING_NS  ((double)(INT64_MAX / 2))

struct search {
    struct ruby_values *values;
    const struct thread_snapshot *thread;
    struct process_clocks clocks;
};

struct keeper {
    const char *file; // how its path ends
    const char *method;
    const char *variable;
    bool (*read)(const struct search *search, guint index, uint64_t value, int64_t *start_ns);
};

// 0 if the frame has no such variable, or has returned.
static uint64_t local_named(const struct search *search, guint index, const char *name)
{
    const struct thread_snapshot *thread = search->thread;
    const struct control_frame *frame =
        &g_array_index(thread->controls, struct control_frame, index);
    struct ruby_activation activation;

    if (!ruby_activation_read(search->values->reader->ruby, thread->context, frame, &activation))
        return 0;

    g_autoptr(GArray) locals = ruby_locals_read(search->values, frame, &activation);
    for (guint i = 0; i < locals->len; i++) {
        if (g_str_equal(g_array_index(locals, struct ruby_local, i).name, name))
            return g_array_index(locals, struct ruby_local, i).value;
    }
    return 0;
}

static bool read_clock(const struct search *search, uint64_t value, int64_t unit_ns,
                       int64_t *start_ns)
{
    double reading;

    if (!ruby_values_float(search->values, value, &reading) ||
        !(reading > 0 && reading * (double)unit_ns < MAX_READING_NS))
        return false;
    *start_ns = (int64_t)(reading * (double)unit_ns) - search->clocks.offset_ns;
    return *start_ns >= search->clocks.started_ns && *start_ns <= search->thread->read_ns;
}

static bool read_seconds(const struct search *search, guint index G_GNUC_UNUSED, uint64_t value,
                         int64_t *start_ns)
{
    return read_clock(search, value, NS_PER_SECOND, start_ns);
}

// Resque makes a process for each job, and only that process runs this block.
static bool read_fork(const struct search *search, guint index, uint64_t job G_GNUC_UNUSED,
                      int64_t *start_ns)
{
    const struct frame *frame = search->thread->frames->pdata[index];

    *start_ns = search->clocks.started_ns;
    return g_str_has_prefix(frame->function->name, "block ");
}

static bool is_event_named(const struct search *search, uint64_t event, const char *name)
{
    return ruby_string_equals(search->values->reader->ruby,
                              ruby_values_variable(search->values, event, "@name"), name);
}

// From Rails 7.1 on, the frame has a handle, with an event for each kind of subscriber.
static bool read_handle(const struct search *search, uint64_t handle, const char *name,
                        int64_t *start_ns)
{
    struct ruby_values *values = search->values;
    bool has_more;
    g_autoptr(GArray) groups = ruby_values_elements(
        values, ruby_values_variable(values, handle, "@groups"), MAX_SUBSCRIBERS, &has_more);

    for (guint i = 0; i < groups->len; i++) {
        const uint64_t event =
            ruby_values_variable(values, g_array_index(groups, uint64_t, i), "@event");

        if (is_event_named(search, event, name))
            return read_clock(search, ruby_values_variable(values, event, "@time"), NS_PER_MS,
                              start_ns);
    }
    return false;
}

// Up to Rails 6.1, each subscriber has a stack of events in the fiber. A job that runs another on
// the spot has two there, and the first is its own.
static bool read_event_stacks(const struct search *search, const char *name, int64_t *start_ns)
{
    struct ruby_values *values = search->values;
    const uint64_t registry = ruby_values_fiber_local(values, search->thread->context,
                                                      "ActiveSupport::SubscriberQueueRegistry");
    bool has_more;
    g_autoptr(GArray) pairs = ruby_values_pairs(
        values, ruby_values_variable(values, registry, "@registry"), MAX_SUBSCRIBERS, &has_more);

    for (guint i = 1; i < pairs->len; i += 2) {
        g_autoptr(GArray) events =
            ruby_values_elements(values, g_array_index(pairs, uint64_t, i), MAX_EVENTS, &has_more);

        for (guint j = 0; j < events->len; j++) {
            const uint64_t event = g_array_index(events, uint64_t, j);

            if (is_event_named(search, event, name))
                return read_clock(search, ruby_values_variable(values, event, "@time"),
                                  NS_PER_SECOND, start_ns);
        }
    }
    return false;
}

static bool read_event(const struct search *search, guint index, uint64_t name, int64_t *start_ns)
{
    static const char *const whole[] = {"process_action.action_controller", "perform.active_job",
                                        NULL};
    g_autofree char *text = ruby_string(search->values->reader->ruby, name);

    if (!text || !g_strv_contains(whole, text))
        return false;

    const uint64_t handle = local_named(search, index, "handle");
    return handle ? read_handle(search, handle, text, start_ns)
                  : read_event_stacks(search, text, start_ns);
}

static const struct keeper *keeper_of(const struct frame *frame)
{
    static const struct keeper keepers[] = {
        {"/rack/runtime.rb", "#call", "start_time", read_seconds},
        {"/sidekiq/job_logger.rb", "#call", "start", read_seconds},
        {"/active_support/notifications/instrumenter.rb", "#instrument", "name", read_event},
        {"/resque/worker.rb", "#perform_with_fork", "job", read_fork},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(keepers); i++) {
        if (g_str_has_suffix(frame->function->name, keepers[i].method) &&
            g_str_has_suffix(frame->function->file, keepers[i].file))
            return &keepers[i];
    }
    return NULL;
}

bool request_start_may_be_known(const struct thread_snapshot *thread)
{
    for (guint i = thread->unsteady_frames; i < thread->frames->len; i++) {
        if (keeper_of(thread->frames->pdata[i]))
            return true;
    }
    return false;
}

// The outermost decides, as it does the endpoint.
bool request_start_find(struct ruby_values *values, const struct thread_snapshot *thread,
                        int64_t *start_ns)
{
    struct search search = {.values = values, .thread = thread};

    if (!process_clocks_read(values->reader->ruby->memory.pid, &search.clocks))
        return false;
    for (guint i = thread->frames->len; i-- > thread->unsteady_frames;) {
        const struct keeper *keeper = keeper_of(thread->frames->pdata[i]);
        const uint64_t value = keeper ? local_named(&search, i, keeper->variable) : 0;

        if (value && keeper->read(&search, i, value, start_ns))
            return true;
    }
    return false;
}
