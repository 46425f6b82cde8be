// A read of an empty pipe stands for one that a target holds up.
#include "process/stalls.h"

#include <errno.h>
#include <linux/sched.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/shortage.h"
#include "sampler/call_queue.h"
#include "sampler/guarded_thread.h"
#include "unit.h"

#define HUNG        stall_subject_of_process(7)
#define HEALTHY     stall_subject_of_process(8)
#define PATIENCE_NS (120 * NS_PER_SECOND)

struct owner {
    struct call_queue *queue;
    bool is_stopping;
    _Atomic int starts;
    _Atomic int successors;
    _Atomic int unwound;
};

struct reading {
    int pipe[2];
    _Atomic int attempts;
    _Atomic int completions;
    _Atomic int refusal; // an errno value
    pid_t first_thread;
};

static struct owner owner;

static void count_unwinding(struct owner **unwound)
{
    (*unwound)->unwound++;
}

static void serve(struct guarded_thread *thread G_GNUC_UNUSED, bool is_successor, void *data)
{
    __attribute__((cleanup(count_unwinding))) struct owner *self = data;

    self->starts++;
    self->successors += is_successor;
    while (call_queue_serve(self->queue), !self->is_stopping)
        poll(&(struct pollfd){.fd = call_queue_fd(self->queue), .events = POLLIN}, 1, -1);
}

static void stop(void *data G_GNUC_UNUSED)
{
    owner.is_stopping = true;
}

static void read_hung_subject(void *data)
{
    struct reading *reading = data;
    char byte;

    if (reading->attempts++ == 0)
        reading->first_thread = gettid();
    if (!stall_enter(HUNG)) {
        reading->refusal = errno;
        return;
    }

    const ssize_t got = read(reading->pipe[0], &byte, 1);
    stall_leave();
    reading->completions += got == 1;
}

static void *ask_for_read(void *reading)
{
    call_queue_run(owner.queue, read_hung_subject, reading);
    return NULL;
}

static int set_up(void **state G_GNUC_UNUSED)
{
    owner = (struct owner){.queue = call_queue_new(NULL)};
    return owner.queue && stalls_init() ? 0 : -1;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    stall_slot_use(NULL, false);
    call_queue_free(owner.queue);
    return 0;
}

static void a_subject_fails_at_once_until_its_call_returns(void **state G_GNUC_UNUSED)
{
    struct stall_slot *slot = stall_slot_claim();
    const unsigned mark = shortage_mark();

    stall_slot_use(slot, false);
    assert_true(stall_enter(HUNG));
    assert_false(stall_holds(HUNG));
    assert_true(stall_slot_give_up(slot, stall_slot_call(slot)));

    assert_false(stall_enter(HUNG));
    assert_int_equal(errno, ETIMEDOUT);
    assert_int_equal(shortage_since(mark), ETIMEDOUT);
    assert_false(stall_holds(HEALTHY));
    assert_false(stall_holds(stall_subject_of_device(0, 7)));

    errno = EIO;
    stall_leave();
    assert_int_equal(errno, EIO);
    assert_false(stall_holds(HUNG));
    stall_slot_release(slot);
}

static void a_call_that_has_returned_cannot_be_given_up_on(void **state G_GNUC_UNUSED)
{
    struct stall_slot *slot = stall_slot_claim();

    stall_slot_use(slot, false);
    assert_true(stall_enter(HUNG));

    const uint64_t first = stall_slot_call(slot);
    stall_leave();
    assert_false(stall_slot_give_up(slot, first));
    assert_false(stall_slot_give_up(slot, stall_slot_call(slot)));
    assert_true(stall_enter(HUNG));
    assert_false(stall_slot_give_up(slot, first));
    assert_false(stall_holds(HUNG));
    stall_leave();
    stall_slot_release(slot);
}

static void the_slot_of_a_dead_caller_frees_its_subject(void **state G_GNUC_UNUSED)
{
    struct stall_slot *slot = stall_slot_claim();

    stall_slot_use(slot, false);
    assert_true(stall_enter(HUNG));
    assert_true(stall_slot_give_up(slot, stall_slot_call(slot)));
    stall_slot_release(slot);
    assert_false(stall_holds(HUNG));
}

// A child that exits at once, and keeps its pid until it is waited for. Choosing that takes root.
static pid_t fork_as(pid_t wanted)
{
    struct clone_args arguments = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    const pid_t pid = wanted ? (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments)) : fork();

    if (pid == 0)
        _exit(0);
    return pid;
}

static void a_process_that_takes_a_stalled_ones_pid_is_not_stalled(void **state G_GNUC_UNUSED)
{
    struct stall_slot *slot = stall_slot_claim();
    const pid_t pid = fork_as(0);
    const uint64_t subject = stall_subject_of_process(pid);

    stall_slot_use(slot, false);
    assert_true(stall_enter(subject));
    assert_true(stall_slot_give_up(slot, stall_slot_call(slot)));
    assert_true(stall_holds(subject));
    assert_int_equal(waitpid(pid, NULL, 0), pid);

    const bool is_reused = fork_as(pid) == pid;
    const bool holds = stall_holds(subject);
    waitpid(pid, NULL, 0);
    stall_slot_release(slot);
    if (!is_reused)
        skip();
    assert_false(holds);
}

static void a_successor_takes_over_from_a_stalled_thread(void **state G_GNUC_UNUSED)
{
    static struct reading reading;
    struct guarded_thread *thread = guarded_thread_start("owner", serve, &owner);

    assert_int_equal(pipe(reading.pipe), 0);

    GThread *caller = g_thread_new("caller", ask_for_read, &reading);
    assert_eventually(reading.refusal);
    g_thread_join(caller);
    assert_int_equal(reading.refusal, ETIMEDOUT);
    assert_int_equal(reading.attempts, 2);
    assert_int_equal(owner.starts, 2);
    assert_int_equal(owner.successors, 1);
    assert_int_equal(owner.unwound, 0);
    assert_true(stall_holds(HUNG));
    assert_true(call_queue_is_served(owner.queue, PATIENCE_NS));

    // The old thread ends inside its call, and frees what its frames hold.
    assert_int_equal(write(reading.pipe[1], "ab", 2), 2);
    assert_eventually(tgkill(getpid(), reading.first_thread, 0) != 0);
    assert_int_equal(owner.unwound, 1);
    assert_int_equal(reading.completions, 0);

    ask_for_read(&reading);
    assert_int_equal(reading.completions, 1);
    call_queue_run(owner.queue, stop, NULL);
    guarded_thread_join(thread);
    close(reading.pipe[0]);
    close(reading.pipe[1]);
}

static void a_queue_is_served_only_while_its_owner_runs(void **state G_GNUC_UNUSED)
{
    struct guarded_thread *thread = guarded_thread_start("owner", serve, &owner);

    assert_true(call_queue_is_served(owner.queue, PATIENCE_NS));
    call_queue_run(owner.queue, stop, NULL);
    guarded_thread_join(thread);
    assert_false(call_queue_is_served(owner.queue, NS_PER_MS));
    assert_int_equal(owner.starts, 1);
    assert_int_equal(owner.successors, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_subject_fails_at_once_until_its_call_returns, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_call_that_has_returned_cannot_be_given_up_on, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_slot_of_a_dead_caller_frees_its_subject, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_process_that_takes_a_stalled_ones_pid_is_not_stalled,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_successor_takes_over_from_a_stalled_thread, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_queue_is_served_only_while_its_owner_runs, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
