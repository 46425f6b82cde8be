// Sees each request and job begin, wait and end, without stopping or trapping its thread.
//
// A request is a frame with a role (walk/entry_point.h), for as long as that is on its fiber's
// stack. Nothing announces such a frame. A debug register on its place in the stack would trap for
// every other frame that is pushed there, and a JIT leaves no instruction or word that is used once
// a call. So the thread is looked at whenever it is in the kernel anyway: at each of its system
// calls, as it leaves its CPU, and as any timer expires there. What has changed between two looks
// happened while it ran. Servers and frameworks make calls right around a request's ends, so it is
// dated at the one of the two looks that was a call, or else halfway between them.
//
// A look must cost far less than a walk. Within a request it compares one control frame with what
// that was. Outside, it copies the control frames, and finds each one's hash among those that are
// known to have no role. Only a new frame with a role costs a walk, which names the request.
//
// Nobody knows beforehand which request will be slow, so each wait is sent with its stack and its
// peer. The stack goes as a hash of the control frames, and is walked only when that hash is new.
// A quick peer often answers before the thread has had to block. So waits are counted by exchanges:
// the first attempt to read from a socket after sending to it.
//
// A request that makes no call and never leaves its CPU is seen only if a timer expires within it.
// The daemon learns of that from the first such request, and gives the process a faster timer.
//
// A process that has shown no request may be no server, and a look outside a request is the costly
// kind. So while it runs it gets only a few looks, which bridge the time to its first CPU sample.
// It gets more once a sample has a role, or some seconds after a sleep, as a server waits for work.
// It is always looked at as it leaves its CPU, since no sample comes until it is back.
//
// A change of fiber makes no call either. It shows at the next look, which then also examines the
// fiber that was left. Its stack is at rest, and so is as good to read as the running one.
//
// Linux 5.10 passes only numbers to a global function, so a look's state lies in a map, and its
// steps are small functions so that their variables and the walk's do not add up on the stack.
#include "bpf/gvl.h"
#include "bpf/registers.h"
#include "bpf/request_threads.h"

#define TASK_INTERRUPTIBLE 0x01
#define TASK_DEAD          0x80

#define GVL_REPORT_NS  7000000
#define GVL_NAME_SHIFT 30 // a holder's name is sent about once a second

// Whether the call is an exchange. If so, the event is ready but for its stack.
__noinline int look_note_call(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;
    const int descriptor = look_descriptor(slot);

    if (!thread || descriptor < 0)
        return false;
    const __u64 bit = 1ULL << (descriptor & 63);

    if (call_sends(look->call) || look->call == __NR_connect) {
        thread->sent |= look->call == __NR_connect ? 0 : bit;
        thread->awaited = NO_DESCRIPTOR;
        return false;
    }
    if (thread->changes_fibers)
        thread->awaited = socket_has_nothing_to_read(descriptor) ? descriptor : NO_DESCRIPTOR;
    if (!(thread->sent & bit) || !socket_of(file_of(descriptor)))
        return false;
    thread->sent &= ~bit;

    struct request_fiber *fiber = look_fiber(look);
    if (!fiber)
        return false;
    event_start(look, fiber, REQUEST_EXCHANGE, look->now_ns);
    look_read_peer(slot, descriptor);
    return true;
}

static __always_inline bool call_has_descriptor(__u64 number)
{
    return call_sends(number) || call_receives(number) || call_polls(number) ||
           call_selects(number) || number == __NR_connect;
}

// A server reads a request and writes its reply, and Rails reads the CPU clock around an action.
// The other calls, which are most, would tell little more.
static __always_inline bool call_is_look(__u64 number)
{
    return call_has_descriptor(number) || number == __NR_clock_gettime || number == __NR_exit_group;
}

// Whether a walk should go with the event; -1 if there is none.
__noinline int look_note_gvl_holder(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;

    if (!thread || !look->sees_calls || !look->key.context || !look->gvl.holder ||
        look->now_ns - thread->held_ns < GVL_REPORT_NS)
        return -1;
    const __u64 base = gvl_base(&look->gvl, look->layout.vm, &look->thread);
    const __u64 name = identity_mix(look->thread.address, look->now_ns >> GVL_NAME_SHIFT);
    const bool is_named = thread->held_name == name;

    thread->held_ns = look->now_ns;
    if (!gvl_is_contended(&look->gvl, base) ||
        gvl_word(base + look->gvl.holder) != look->thread.address)
        return -1;
    thread->held_name = name;
    event_start(look, NULL, REQUEST_GVL_HELD, look->now_ns);
    return !is_named;
}

// Makes the event of a thread in a request that leaves its CPU. Returns whether it needs a stack.
// One that is preempted may be at any instruction, so its stack would hardly ever repeat.
__noinline int look_note_pause(__u32 slot)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = look ? look_thread(look) : NULL;
    struct request_fiber *fiber = look ? look_fiber(look) : NULL;

    if (!thread || !fiber)
        return false;
    struct request_event *event = event_start(look, fiber, REQUEST_PAUSE, look->now_ns);

    thread->is_paused = true;
    thread->woken_ns = 0;
    event->pause = look->cause == LOOK_AT_PREEMPTION ? PAUSE_FOR_CPU : PAUSE_BLOCKED;
    if (look->cause == LOOK_AT_PREEMPTION)
        return false;
    if (call_has_descriptor(look->call)) {
        look_read_peer(slot, look_descriptor(slot));
        return true;
    }
    if (look->call != __NR_futex || !look->gvl.holder)
        return true;

    const __u64 base = gvl_base(&look->gvl, look->layout.vm, &look->thread);
    event->wait.holder = gvl_word(base + look->gvl.holder);
    if (gvl_has_futex(&look->gvl, base, call_argument(look->registers, 0)) ||
        (event->wait.holder != look->thread.address &&
         gvl_is_wanted_by(&look->gvl, look->thread.address)))
        event->pause = PAUSE_FOR_GVL;
    return true;
}

// The thread of `kernel_tid` comes back on a CPU.
__noinline int look_note_resumption(__u32 slot, __u32 kernel_tid)
{
    struct look *look = bpf_map_lookup_elem(&looks, &slot);
    struct request_thread *thread = bpf_map_lookup_elem(&request_threads, &kernel_tid);

    if (!look || !thread || thread->is_busy)
        return 0;
    thread->looked_ns = bpf_ktime_get_ns();
    if (!thread->is_paused)
        return 0;
    thread->is_paused = false;

    struct request_fiber *fiber = last_fiber_of(look, thread);
    if (!fiber)
        return 0;
    event_start(look, fiber, REQUEST_RESUME, look->now_ns)->resume.woken_ns = thread->woken_ns;
    return event_send(slot, false);
}

// Most looks find a thread still within a request whose name is final, which two reads can tell.
// Returns whether this one did, and needs nothing more.
static __always_inline bool glance(__u32 kernel_tid, enum look_cause cause)
{
    struct request_thread *thread = *tid_mark(kernel_tid) == TID_IN_FINAL_LEVEL
                                        ? bpf_map_lookup_elem(&request_threads, &kernel_tid)
                                        : NULL;
    __u64 control[FRAME_SELF + 1];
    __u64 leaf;

    if (!thread || !thread->final_level.frame || thread->is_busy)
        return false;
    const struct request_level *level = &thread->final_level;
    const __u64 now_ns = bpf_ktime_get_ns();

    if ((cause == LOOK_AT_TIMER && now_ns - thread->held_ns >= GVL_REPORT_NS) ||
        !memory_read(NULL, thread->fiber.context + CONTEXT_FRAME * sizeof(leaf), &leaf,
                     sizeof(leaf)) ||
        leaf > level->frame || !memory_read(NULL, level->frame, control, sizeof(control)) ||
        control[FRAME_ISEQ] != level->iseq || control[FRAME_SELF] != level->self)
        return false;
    thread->looked_ns = now_ns;
    thread->was_at_call = cause == LOOK_AT_CALL;
    return true;
}

SEC("raw_tp/sys_enter")
int on_request_call(const struct bpf_raw_tracepoint_args *call)
{
    if (!call_is_look(call->args[1]))
        return 0;
    const __u64 ids = bpf_get_current_pid_tgid();

    if (call->args[1] == __NR_clock_gettime && glance((__u32)ids, LOOK_AT_CALL))
        return 0;
    const __u32 pid = settings.pid_namespace ? current_pid() : ids >> 32;
    const struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);

    if (!registration || !registration->serves_requests)
        return 0;
    const __u32 slot = slot_for(LOOK_AT_CALL);
    struct look *look = look_take(slot);
    if (!look)
        return 0;

    struct request_thread *thread =
        look_prepare(slot, pid, LOOK_AT_CALL) ? look_thread(look) : NULL;
    if (thread) {
        look->call = call->args[1];
        if (look_at(slot, look, thread) > 0 && call_has_descriptor(look->call) &&
            bpf_probe_read_kernel(look->registers, sizeof(look->registers),
                                  (const void *)call->args[0]) == 0 &&
            look_note_call(slot))
            send_with_stack(slot, look);
        thread->is_busy = false;
    }
    look->is_busy = false;
    return 0;
}

SEC("raw_tp/hrtimer_expire_entry")
int on_request_timer(const void *event __attribute__((unused)))
{
    const __u64 ids = bpf_get_current_pid_tgid();

    if (!ids || glance((__u32)ids, LOOK_AT_TIMER))
        return 0;
    const __u32 pid = settings.pid_namespace ? current_pid() : ids >> 32;
    struct registration *registration = bpf_map_lookup_elem(&registrations, &pid);

    if (!registration || is_out_of_looks(registration))
        return 0;
    const __u32 slot = slot_for(LOOK_AT_TIMER);
    struct look *look = look_take(slot);
    if (!look)
        return 0;

    struct request_thread *thread =
        look_prepare(slot, pid, LOOK_AT_TIMER) ? look_thread(look) : NULL;
    if (thread) {
        const int needs_walk = look_at(slot, look, thread) < 0 ? -1 : look_note_gvl_holder(slot);

        if (needs_walk > 0) {
            event_walk(slot, look, WALK_MAX_STEPS);
            event_send_with_walk(slot);
        } else if (needs_walk == 0) {
            event_send(slot, false);
        }
        thread->is_busy = false;
    }
    look->is_busy = false;
    return 0;
}

static __always_inline void look_at_leaver(void *event, __u32 slot, struct look *look, __u32 pid,
                                           __u32 state)
{
    if (!look_prepare(slot, pid, state ? LOOK_AT_SLEEP : LOOK_AT_PREEMPTION))
        return;
    struct request_thread *thread = look_thread(look);
    if (!thread)
        return;

    if (look_at(slot, look, thread) > 0) {
        const bool is_in_call =
            state & TASK_INTERRUPTIBLE && user_registers_read(user_ip_of(event), look->registers);

        look->call = is_in_call ? look->registers[ARCH_SYSCALL_WORD] : ~0ULL;
        if (look_note_pause(slot))
            send_with_stack(slot, look);
        else
            event_send(slot, false);
    }
    thread->is_busy = false;
}

// These two run for every task on the host. Typed arguments spare them the calls that read those.
SEC("tp_btf/sched_switch")
int on_request_switch(__u64 *event)
{
    const struct task_struct *leaving = (const struct task_struct *)event[1];
    const __u32 coming_tid = ((const struct task_struct *)event[2])->pid;
    const __u32 pid = settings.pid_namespace ? current_pid() : (__u32)leaving->tgid;
    const bool may_leave =
        *tid_mark(leaving->pid) || (pid && bpf_map_lookup_elem(&registrations, &pid));

    if (!may_leave && !*tid_mark(coming_tid))
        return 0;
    const __u32 slot = slot_for(LOOK_AT_SLEEP);
    struct look *look = look_take(slot);
    if (!look)
        return 0;

    if (may_leave) {
        const __u32 state = (bool)event[0] ? 0 : task_state(leaving);

        if (state == TASK_DEAD)
            look_forget_thread(slot);
        else
            look_at_leaver(event, slot, look, pid, state);
    }
    if (*tid_mark(coming_tid))
        look_note_resumption(slot, coming_tid);
    look->is_busy = false;
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_request_wakeup(const __u64 *event)
{
    const __u32 kernel_tid = ((const struct task_struct *)event[0])->pid;
    struct request_thread *thread =
        *tid_mark(kernel_tid) ? bpf_map_lookup_elem(&request_threads, &kernel_tid) : NULL;

    if (thread && thread->is_paused && !thread->woken_ns)
        thread->woken_ns = bpf_ktime_get_ns();
    return 0;
}
