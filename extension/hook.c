// The extension that a launched command's Rubies load, to count their own calls.
//
// It is an event hook, like a TracePoint's, and so runs in the main Ractor with the GVL held. It
// defines nothing in Ruby, makes no object and calls no method. It is linked with no library: the
// few functions of libc that it calls are the same in glibc and musl, and Ruby has loaded one.
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>

#include "extension/channel.h"
#include "extension/stacks.h"

#define CALL_EVENTS   (RUBY_EVENT_CALL | RUBY_EVENT_C_CALL)
#define RETURN_EVENTS (RUBY_EVENT_RETURN | RUBY_EVENT_C_RETURN)

enum phase {
    PHASE_NEW,
    PHASE_AWAITING_WELCOME,
    PHASE_LOADING, // the `require` of the preamble has yet to return
    PHASE_COUNTING,
    PHASE_OVER,
};

// The kernel gives a fork zeroes in its place, so each process starts as new, however it was
// forked.
static struct process {
    enum phase phase;
    struct call_file *file;
    __s64 clock_offset_ns;
    __u64 loader; // the iseq of that `require`, or 0 for the one in C
    struct stacks stacks;
} * process;

// A fork inherits these.
static bool has_loaded;
static bool hooks_returns;

static void on_event(__u64 data, const struct ruby_trace *trace);

static void finish(void)
{
    process->phase = PHASE_OVER;
    channel_disconnect();
    rb_remove_event_hook(on_event);
}

static __u64 outermost_iseq(const struct ruby_trace *trace)
{
    return stacks_frame(&process->stacks, trace, 1)[FRAME_ISEQ];
}

// `asked_ns` is when the welcome was asked for, if it came without delay, and else 0.
static void accept_welcome(const struct ruby_trace *trace, __s64 asked_ns)
{
    const struct call_welcome *welcome = &process->file->welcome;
    const struct walk_layout *layout = &welcome->layout;
    const __s64 now_ns = channel_now_ns();

    if (walk_words(trace->fiber[layout->context_thread_word])[layout->thread_vm_word] !=
        layout->vm) {
        CALL_PUBLISH(process->file->is_over, true);
        return;
    }
    // In a time namespace of its own, the process has another clock.
    if (asked_ns && (welcome->now_ns < asked_ns || welcome->now_ns > now_ns))
        process->clock_offset_ns = welcome->now_ns - now_ns;
    stacks_start(&process->stacks, process->file);
    process->phase = PHASE_COUNTING;
    if (!has_loaded && asked_ns && stacks_depth(&process->stacks, trace)) {
        process->phase = PHASE_LOADING;
        process->loader = outermost_iseq(trace);
    }
    has_loaded = true;
    if (welcome->wants_steps && !hooks_returns) {
        hooks_returns = true;
        rb_add_event_hook2(on_event, RETURN_EVENTS, 0, RUBY_HOOK_SAFE | RUBY_HOOK_RAW_ARG);
    }
}

static bool is_still_loading(const struct ruby_trace *trace)
{
    const __u64 callers = stacks_depth(&process->stacks, trace) - (trace->event == RUBY_EVENT_CALL);

    return trace->event & RETURN_EVENTS || (callers && outermost_iseq(trace) == process->loader);
}

// Returns whether the event counts.
__attribute__((noinline)) static bool advance(const struct ruby_trace *trace)
{
    const int programs_errno = errno;
    __s64 asked_ns = 0;

    if (process->phase == PHASE_NEW) {
        asked_ns = channel_now_ns();
        process->file = channel_open();
        process->phase = PHASE_AWAITING_WELCOME;
    }
    // In this order, since a refusal is an answer too.
    const bool is_answered = process->file && channel_is_answered(process->file);
    if (!process->file || CALL_OBSERVE(process->file->is_over))
        finish();
    else if (process->phase == PHASE_AWAITING_WELCOME && is_answered)
        accept_welcome(trace, asked_ns);
    else if (process->phase == PHASE_AWAITING_WELCOME)
        process->file->lost++;
    if (process->phase == PHASE_LOADING && !is_still_loading(trace))
        process->phase = PHASE_COUNTING;
    errno = programs_errno;
    return process->phase == PHASE_COUNTING;
}

static bool has_room(const struct call_file *file)
{
    return file->steps_written - CALL_OBSERVE(file->steps_read) < CALL_RING_STEPS;
}

static bool add_step(const struct ruby_trace *trace, bool has_frame, __u32 node)
{
    struct call_file *file = process->file;
    const bool is_entry = trace->event & CALL_EVENTS;

    if (!has_room(file)) {
        const int programs_errno = errno;

        channel_ask(file, &(struct call_question){.topic = TOPIC_ROOM});
        errno = programs_errno;
        if (!has_room(file))
            return false;
    }
    file->steps[file->steps_written % CALL_RING_STEPS] = (struct raw_step){
        .time_ns = channel_now_ns() + process->clock_offset_ns,
        .fiber = (__u64)trace->fiber,
        .frame = (__u64)trace->frame,
        .node = node,
        .kind = has_frame ? (is_entry ? STEP_ENTRY : STEP_RETURN)
                          : (is_entry ? STEP_C_ENTRY : STEP_C_RETURN),
    };
    CALL_PUBLISH(file->steps_written, file->steps_written + 1);
    return true;
}

static void on_event(__u64 data __attribute__((unused)), const struct ruby_trace *trace)
{
    if ((process->phase != PHASE_COUNTING || process->file->is_over) && !advance(trace))
        return;

    struct call_file *file = process->file;
    const bool has_frame = stacks_has_frame(&process->stacks, trace);
    const __u32 node = stacks_node(&process->stacks, trace, has_frame);

    if (node == NODE_ROOT || (hooks_returns && !add_step(trace, has_frame, node)))
        file->lost++;
    else if (!hooks_returns)
        file->nodes[node].count++;
}

// Ruby calls the function that is named after the file.
__attribute__((visibility("default"))) void Init_rbloupe_calls(void);
void Init_rbloupe_calls(void)
{
    if (process || !channel_connect())
        return;

    void *memory = mmap(NULL, sizeof(*process), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || madvise(memory, sizeof(*process), MADV_WIPEONFORK) != 0) {
        channel_disconnect();
        return;
    }
    process = memory;
    rb_add_event_hook2(on_event, CALL_EVENTS, 0, RUBY_HOOK_SAFE | RUBY_HOOK_RAW_ARG);
}
