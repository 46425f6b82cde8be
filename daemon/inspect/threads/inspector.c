#include "inspect/threads/inspector.h"

#include "base/clock.h"
#include "process/tasks.h"
#include "ruby/encoding.h"
#include "ruby/endpoint.h"
#include "ruby/locks.h"
#include "ruby/reader.h"
#include "ruby/stack.h"
#include "ruby/thread_peer.h"

#define RESTING_ATTEMPTS 8
// Two torn reads of a tight loop often agree. This many in a row do not.
#define AGREEING_READS 16

struct inspector {
    const struct ruby *ruby;
    uint64_t main_thread;
    struct task_ids ids;
    struct ruby_reader *reader;
    struct code_caches *caches;
    struct code_cache *code;
    struct ruby_stack *stack;
    struct endpoint_cache *endpoints;
    struct peers *peers;
    bool saw_stop;
};

struct inspector *inspector_new(const struct ruby *ruby)
{
    struct inspector *inspector = g_new(struct inspector, 1);

    *inspector = (struct inspector){
        .ruby = ruby,
        .main_thread = ruby_vm_main_thread(ruby),
        .ids = task_ids_of(ruby->memory.pid),
        .reader = ruby_reader_new(),
        .caches = code_caches_new(CODE_CACHES_DEFAULT_BYTES / 8),
        .stack = ruby_stack_new(),
        .endpoints = endpoint_cache_new(),
        .peers = peers_new(ruby->memory.pid),
    };
    inspector->code = code_cache_new(inspector->caches, ruby);
    return inspector;
}

void inspector_free(struct inspector *inspector)
{
    peers_free(inspector->peers);
    endpoint_cache_free(inspector->endpoints);
    ruby_stack_free(inspector->stack);
    code_cache_free(inspector->code);
    code_caches_free(inspector->caches);
    ruby_reader_free(inspector->reader);
    task_ids_clear(&inspector->ids);
    g_free(inspector);
}

bool inspector_saw_stop(const struct inspector *inspector)
{
    return inspector->saw_stop;
}

// Names what the reader has copied.
static void name_copy(const struct inspector *inspector, const struct raw_sample *raw)
{
    ruby_reader_identify(inspector->reader, inspector->ruby);
    ruby_stack_name(inspector->stack, inspector->code, raw, false);
}

static void keep_stack(const struct inspector *inspector, const struct raw_sample *raw,
                       struct thread_snapshot *thread)
{
    g_free(thread->name);
    thread->name = !raw->thread_name.length && thread->address == inspector->main_thread
                       ? g_strdup("main")
                       : ruby_raw_text_to_utf8(inspector->ruby, &raw->thread_name);
    g_clear_pointer(&thread->frames, g_ptr_array_unref);
    thread->frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    g_clear_pointer(&thread->controls, g_array_unref);
    thread->controls = g_array_new(FALSE, FALSE, sizeof(struct control_frame));
    for (uint32_t i = 0; i < inspector->stack->depth; i++) {
        const struct control_frame control =
            ruby_reader_control_frame(inspector->reader, inspector->stack->raw_indexes[i]);

        g_ptr_array_add(thread->frames, (void *)frame_ref(inspector->stack->frames[i]));
        g_array_append_val(thread->controls, control);
    }
    g_free(thread->endpoint);
    thread->endpoint = endpoint_name(inspector->endpoints, inspector->ruby, raw);
}

static bool is_resting(struct inspector *inspector, pid_t tid)
{
    struct task task;

    if (!task_read(inspector->ruby->memory.pid, tid, &task))
        return false;
    inspector->saw_stop |= g_ascii_toupper(task.state) == 'T';
    return task.state != 'R';
}

static void read_waits(const struct ruby *ruby, const struct ruby_ractor *ractor,
                       const struct ruby_thread *found, struct thread_snapshot *thread)
{
    const bool wants_gvl = found->is_ready || ruby_thread_is_queued(ruby, thread->address);

    thread->gvl_holder_address = ruby_gvl_holder(ruby, ractor);
    thread->state = thread_state_from(&(struct thread_signs){
        .is_parked = !thread->tid,
        .holds_gvl = thread->gvl_holder_address == thread->address,
        .wants_gvl = wants_gvl,
    });
    thread->awaited_mutex =
        thread->state == THREAD_BLOCKED ? ruby_lock_awaited(ruby, thread->address) : 0;
}

// The copy of a thread that did not run from before `found` was read until after it; else NULL.
static const struct raw_sample *copy_resting(struct inspector *inspector,
                                             const struct ruby_ractor *ractor,
                                             struct thread_snapshot *thread,
                                             struct ruby_thread *found)
{
    const struct ruby *ruby = inspector->ruby;
    const int64_t switches = thread->tid ? task_switches(ruby->memory.pid, thread->tid) : 0;
    const pid_t inner_tid = found->inner_tid;

    if ((thread->tid && !is_resting(inspector, thread->tid)) ||
        !ruby_thread_read(ruby, thread->address, found) || found->inner_tid != inner_tid)
        return NULL;

    const struct raw_sample *raw =
        thread->tid
            ? ruby_reader_copy(inspector->reader, ruby, found->context, false)
            : ruby_reader_copy_parked(inspector->reader, ruby, thread->address, found->context);
    if (!raw)
        return NULL;
    thread->context = found->context;
    thread->read_ns = clock_now_ns();
    read_waits(ruby, ractor, found, thread);
    g_clear_pointer(&thread->peer, g_free);
    if (thread->state == THREAD_BLOCKED)
        thread->peer = ruby_thread_peer(ruby, inspector->peers, thread->address, thread->tid);
    if (thread->tid)
        return is_resting(inspector, thread->tid) &&
                       task_switches(ruby->memory.pid, thread->tid) == switches
                   ? raw
                   : NULL;

    const struct stack_print print = ruby_reader_print(inspector->reader);
    return (!print.size || stack_print_holds(&print, ruby)) &&
                   ruby_thread_read(ruby, thread->address, found) && !found->inner_tid
               ? raw
               : NULL;
}

// How many frames from the root the stack shares with `frames`. The leaf may be at another line.
static uint32_t count_shared(const GPtrArray *frames, const struct ruby_stack *stack)
{
    uint32_t shared = 0;

    for (; shared < MIN(frames->len, stack->depth); shared++) {
        const struct frame *before = frames->pdata[frames->len - 1 - shared];
        const struct frame *now = stack->frames[stack->depth - 1 - shared];
        const bool is_leaf = shared + 1 == frames->len && shared + 1 == stack->depth;

        if (is_leaf ? before->function != now->function : before != now)
            break;
    }
    return shared;
}

static bool read_running(const struct inspector *inspector, struct thread_snapshot *thread)
{
    uint32_t shared = UINT32_MAX;
    bool is_steady = true;
    bool is_torn = true;

    for (int i = 0; i < AGREEING_READS; i++) {
        struct ruby_thread found;
        if (!ruby_thread_read(inspector->ruby, thread->address, &found))
            return false;

        const struct raw_sample *raw =
            ruby_reader_copy(inspector->reader, inspector->ruby, found.context, false);
        const int64_t read_ns = clock_now_ns();
        name_copy(inspector, raw);
        is_torn &= (inspector->stack->flaws & FLAW_TORN) != 0;
        if (thread->frames) {
            shared = MIN(shared, count_shared(thread->frames, inspector->stack));
            is_steady &= shared == thread->frames->len && shared == inspector->stack->depth;
        }
        if (!thread->frames || !(inspector->stack->flaws & ~FLAW_TRUNCATED)) {
            keep_stack(inspector, raw, thread);
            thread->context = found.context;
            thread->read_ns = read_ns;
        }
    }
    // Torn reads vouch for nothing, however well they agree.
    if (is_torn)
        shared = 0;
    thread->is_steady = is_steady && !is_torn;
    thread->unsteady_frames = thread->frames->len - MIN(shared, thread->frames->len);
    return true;
}

bool inspector_read(struct inspector *inspector, const struct ruby_ractor *ractor,
                    struct thread_snapshot *thread)
{
    const pid_t pid = inspector->ruby->memory.pid;

    thread->idle_ns = -1;
    for (int attempt = 0; attempt < RESTING_ATTEMPTS; attempt++) {
        struct ruby_thread found;
        if (!ruby_thread_read(inspector->ruby, thread->address, &found))
            return false;
        thread->tid = task_ids_translate(&inspector->ids, found.inner_tid);

        const struct raw_sample *raw = copy_resting(inspector, ractor, thread, &found);
        if (!raw)
            continue;
        name_copy(inspector, raw);
        // Reads that keep step with a parked thread's loop can be torn alike.
        if (!thread->tid && inspector->stack->flaws & FLAW_TORN)
            continue;
        keep_stack(inspector, raw, thread);
        thread->is_steady = true;
        thread->idle_ns = thread->tid ? task_idle_ns(pid, thread->tid) : -1;
        return true;
    }
    thread->state = THREAD_RUNNING;
    thread->awaited_mutex = 0;
    g_clear_pointer(&thread->peer, g_free);
    return read_running(inspector, thread);
}
