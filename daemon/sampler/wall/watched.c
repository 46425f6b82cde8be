#include "sampler/wall/watched.h"

#include "process/shortage.h"
#include "sampler/subscriptions.h"

// Each is a fresh instant, at which the thread may be in another state.
#define READ_ATTEMPTS 6

struct watched *watched_new(uint64_t address, int64_t from_ns)
{
    struct watched *watched = g_new0(struct watched, 1);

    watched->address = address;
    watched->from_ns = watched->to_ns = from_ns;
    return watched;
}

void watched_flush(struct watched *watched, const struct wall_tools *tools)
{
    const struct held *held = watched->held;

    if (held && watched->to_ns > watched->from_ns) {
        const struct frame *leaf = thread_state_leaf(watched->state);
        g_autofree const struct frame **frames =
            leaf ? frames_under(leaf, held->frames, held->depth) : NULL;

        subscriptions_deliver_span(tools->subscriptions, &profile_types[PROFILE_WALL],
                                   &(struct sample){.time_ns = watched->from_ns,
                                                    .pid = held->pid,
                                                    .tid = held->tid,
                                                    .weight = watched->to_ns - watched->from_ns,
                                                    .labels = watched->labels,
                                                    .depth = held->depth + (leaf != NULL),
                                                    .frames = leaf ? frames : held->frames});
        if (leaf)
            frame_unref(leaf);
    }
    watched->from_ns = watched->to_ns;
}

static void end_span(struct watched *watched, const struct wall_tools *tools)
{
    watched_flush(watched, tools);
    g_clear_pointer(&watched->labels, labels_unref);
}

static void bind_native(struct watched *watched, struct schedule *schedule, pid_t pid, pid_t tid)
{
    if (tid == watched->tid)
        return;
    if (watched->native)
        schedule_unwatch(schedule, watched->tid);
    watched->native = NULL;
    watched->tid = 0;
    watched->native = tid ? schedule_watch(schedule, pid, tid) : NULL;
    watched->tid = watched->native ? tid : 0;
}

void watched_free(struct watched *watched, const struct wall_tools *tools)
{
    end_span(watched, tools);
    bind_native(watched, tools->schedule, 0, 0);
    held_free(watched->held);
    g_free(watched->peer);
    g_free(watched);
}

bool watched_has_run(struct watched *watched, const struct ruby *ruby)
{
    if (!watched->is_current)
        return true;
    // One that was parked in the middle of Ruby code may have the same frames, and more on top.
    if (!watched->native)
        return !watched->labels || watched->state != THREAD_BLOCKED ||
               !stack_print_holds(&watched->print, ruby);

    const union native_status status = native_status_of(watched->native);
    if (status.switches != watched->switches || status.state == NATIVE_ON_CPU)
        return true;
    watched->native_state = status.state == NATIVE_ASLEEP ? NATIVE_ASLEEP : NATIVE_RUNNABLE;
    return false;
}

static uint64_t name_value(const struct watched *watched, const struct ruby *ruby)
{
    return memory_word(&ruby->memory, watched->address + ruby->vm->walk.thread_name);
}

void watched_check_name(struct watched *watched, const struct ruby *ruby)
{
    const unsigned mark = shortage_mark();

    if (name_value(watched, ruby) != watched->name && !shortage_since(mark))
        watched->is_current = false;
}

static bool stayed_off(const struct watched *watched, const struct look *look)
{
    struct ruby_thread thread;

    if (watched->native)
        return native_status_of(watched->native).switches == watched->switches;
    return (!watched->print.size || stack_print_holds(&watched->print, &look->target->ruby)) &&
           ruby_thread_read(&look->target->ruby, watched->address, &thread) && !thread.inner_tid;
}

static void sign(struct raw_sample *raw, const struct watched *watched, const struct look *look)
{
    raw->time_ns = (uint64_t)look->tick->to_ns;
    raw->instance = look->target->instance;
    raw->pid = (uint32_t)look->target->ruby.memory.pid;
    raw->tid = (uint32_t)watched->tid;
}

// NULL if it ran meanwhile.
static const struct raw_sample *read_off_cpu(struct watched *watched, const struct look *look,
                                             uint64_t context, union native_status status)
{
    const struct ruby *ruby = &look->target->ruby;
    struct ruby_reader *reader = look->tools->reader;
    struct raw_sample *raw = watched->native
                                 ? ruby_reader_copy(reader, ruby, context, status.is_half_built)
                                 : ruby_reader_copy_parked(reader, ruby, watched->address, context);
    const bool is_preempted = status.state == NATIVE_RUNNABLE;

    if (!raw)
        return NULL;
    sign(raw, watched, look);
    raw->user_ip = is_preempted && watched->native ? watched->native->user_ip : 0;
    if (!watched->native)
        watched->print = ruby_reader_print(reader);
    if (!stayed_off(watched, look))
        return NULL;
    ruby_reader_identify(reader, ruby);
    // Only the entry points came from the stack itself.
    return !raw->entry_point_count || stayed_off(watched, look) ? raw : NULL;
}

static bool found_stack(const struct raw_sample *glimpse)
{
    return glimpse->depth > 1 ||
           (glimpse->depth && glimpse->frames[0].kind != RAW_FRAME_UNREADABLE);
}

// Between two M:N threads, or as a thread starts or ends, the kernel finds no Ruby thread to take
// the name from. NULL if it is worth another attempt.
static const struct raw_sample *complete_glimpse(const struct watched *watched,
                                                 const struct look *look,
                                                 const struct raw_sample *glimpse)
{
    if (found_stack(glimpse))
        return glimpse;
    if (glimpse->depth || watched->is_migrant)
        return NULL;

    struct raw_sample *raw =
        ruby_reader_copy_name(look->tools->reader, &look->target->ruby, watched->address);
    sign(raw, watched, look);
    return raw;
}

// Sets `*raw` if this attempt succeeds.
static bool attempt(struct watched *watched, const struct look *look, const struct raw_sample **raw)
{
    const struct ruby *ruby = &look->target->ruby;
    const pid_t tid = watched->tid;
    // Taken first, so that it vouches for the thread's own fields too.
    const union native_status status = watched->native
                                           ? native_status_of(watched->native)
                                           : (union native_status){.state = NATIVE_ASLEEP};
    struct ruby_thread thread;

    if (!ruby_thread_read(ruby, watched->address, &thread))
        return false;
    // The next thread often gets the address of one that has just ended.
    if (thread.object != watched->object) {
        watched->object = thread.object;
        watched->is_migrant = false;
        watched->last_tid = 0;
    }
    bind_native(watched, look->tools->schedule, ruby->memory.pid,
                task_ids_translate(look->ids, thread.inner_tid));
    if (watched->tid != tid)
        return true;
    watched->switches = status.switches;
    watched->is_ready = thread.is_ready;
    if (status.state == NATIVE_ON_CPU) {
        const struct raw_sample *glimpse = NULL;
        const enum glimpse_result result =
            schedule_glimpse(look->tools->schedule, status.cpu, tid, watched->address, &glimpse);

        watched->native_state = NATIVE_ON_CPU;
        if (result == GLIMPSE_TAKEN)
            *raw = complete_glimpse(watched, look, glimpse);
        // Else /proc's "running", which seeded the status, meant "runnable".
        if (result != GLIMPSE_OFF_CPU || !stayed_off(watched, look))
            return true;
    }
    watched->native_state = status.state == NATIVE_ASLEEP ? NATIVE_ASLEEP : NATIVE_RUNNABLE;
    *raw = read_off_cpu(watched, look, thread.context, status);
    return true;
}

// The kernel proves which Ruby thread it walked, so one that is on a CPU needs no other read.
static const struct raw_sample *glimpse_at_once(struct watched *watched, const struct look *look)
{
    const struct raw_sample *raw = NULL;

    if (!watched->native)
        return NULL;
    const union native_status status = native_status_of(watched->native);
    if (status.state != NATIVE_ON_CPU ||
        schedule_glimpse(look->tools->schedule, status.cpu, watched->tid, watched->address, &raw) !=
            GLIMPSE_TAKEN ||
        !found_stack(raw))
        return NULL;
    watched->switches = status.switches;
    watched->native_state = NATIVE_ON_CPU;
    return raw;
}

static void hold(struct watched *watched, const struct look *look, const struct raw_sample *raw)
{
    struct sample sample;

    target_name_sample(look->target, raw, look->tools->stack, &sample);
    watched->is_migrant |= sample.tid ? watched->last_tid && watched->last_tid != watched->tid
                                      : raw->depth && raw->frames[0].kind == RAW_FRAME_CODE;
    if (watched->tid)
        watched->last_tid = watched->tid;
    sample.tid = watched->last_tid && !watched->is_migrant
                     ? (uint32_t)watched->last_tid
                     : SAMPLE_MADE_UP_TID | (uint32_t)(watched->address >> 4);
    end_span(watched, look->tools);
    held_free(watched->held);
    watched->held = held_new(&sample, NULL);
    watched->read_ns = clock_now_ns();
}

// NULL unless it is that of the wait in which the stack was read.
static char *read_peer(const struct watched *watched, const struct look *look)
{
    if (watched->native_state != NATIVE_ASLEEP || watched->is_ready)
        return NULL;

    g_autofree char *peer =
        peer_labels_of_thread(look->peers, &look->target->ruby, watched->address, watched->tid);
    return peer && stayed_off(watched, look) ? g_steal_pointer(&peer) : NULL;
}

bool watched_read(struct watched *watched, const struct look *look)
{
    const struct ruby *ruby = &look->target->ruby;

    // From here until the new stack is held, `switches` and `print` do not vouch for the old one.
    watched->is_current = false;

    const struct raw_sample *raw = glimpse_at_once(watched, look);
    // One that was on a CPU is read again in any case.
    if (!raw)
        watched->name = name_value(watched, ruby);
    for (int i = 0; i < READ_ATTEMPTS && !raw; i++) {
        if (!attempt(watched, look, &raw))
            return false;
    }

    const bool is_at_rest = raw && watched->native_state != NATIVE_ON_CPU;
    g_autofree char *peer = is_at_rest ? read_peer(watched, look) : NULL;
    if (!raw) {
        struct raw_sample *unknown =
            ruby_reader_give_up(look->tools->reader, ruby, watched->address);
        sign(unknown, watched, look);
        raw = unknown;
    }
    hold(watched, look, raw);
    g_free(watched->peer);
    watched->peer = g_steal_pointer(&peer);
    // Copies that keep step with a parked thread's loop can be torn alike.
    watched->is_current =
        is_at_rest && (watched->native || !(look->tools->stack->flaws & FLAW_TORN));
    return true;
}

static char *holder_name(const struct watched *holder)
{
    const struct held *held = holder ? holder->held : NULL;

    return held ? thread_title(labels_find(held->labels, "thread"), held->frames[held->depth - 1])
                : NULL;
}

void watched_charge(struct watched *watched, const struct look *look, enum thread_state state,
                    const struct watched *holder)
{
    g_autofree char *name = holder_name(holder);

    if (!watched->labels || state != watched->state ||
        (state == THREAD_GVL_WAIT &&
         g_strcmp0(name, labels_find(watched->labels, "gvl_holder")) != 0)) {
        g_autoptr(const_labels) labels =
            labels_with(watched->held->labels, "state", thread_state_name(state));

        end_span(watched, look->tools);
        if (state == THREAD_BLOCKED && watched->peer)
            watched->labels = labels_with(labels, "peer", watched->peer);
        else
            watched->labels = name ? labels_with(labels, "gvl_holder", name) : labels_ref(labels);
        watched->state = state;
    }
    watched->to_ns = look->tick->to_ns;
}

void watched_charge_gap(struct watched *watched, const struct look *look)
{
    static const char *const unknown[] = {"endpoint", NULL};
    const int64_t from_ns = watched->to_ns;
    const struct held *held = watched->held;

    end_span(watched, look->tools);
    watched->from_ns = watched->to_ns = look->tick->to_ns;
    if (!held)
        return;
    g_autoptr(const_labels) labels = labels_without(held->labels, unknown);
    subscriptions_deliver_span(
        look->tools->subscriptions, &profile_types[PROFILE_WALL],
        &(struct sample){.time_ns = from_ns,
                         .pid = held->pid,
                         .tid = held->tid,
                         .weight = watched->to_ns - from_ns,
                         .labels = labels,
                         .depth = 1,
                         .frames = &look->tools->stack->markers[MARKER_NOT_OBSERVED]});
}
