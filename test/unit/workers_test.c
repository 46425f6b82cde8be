#include "process/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/stalls.h"
#include "unit.h"

#define MOUNT stall_subject_of_device(0, 77)
// It has no control groups, and so is not of our service.
#define STRANGER INT_MAX
// Longer than a test waits, so that no deadline does the work of what is tested.
#define LIMIT_NS (300 * NS_PER_SECOND)

struct answer {
    pid_t worker;
    pid_t template;
    int value;
};

// Shared with the workers. Waiting for the semaphore stands for a call on a mount that hangs.
static struct mount {
    sem_t answers;
    _Atomic pid_t waiter;
} * mount;

static void add(const void *request, void *reply, int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    struct answer *answer = reply;

    answer->worker = getpid();
    answer->template = getppid();
    answer->value += *(const int *)request;
}

static void make_file(const void *request, void *reply, int files[WORKER_MAX_FILES])
{
    files[1] = memfd_create("reply", MFD_CLOEXEC);
    ((struct answer *)reply)->value = (int)write(files[1], request, sizeof(int));
}

static void has_descriptor(const void *request, void *reply,
                           int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    ((struct answer *)reply)->value = fcntl(*(const int *)request, F_GETFD) >= 0;
}

static void read_mount(const void *request G_GNUC_UNUSED, void *reply,
                       int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    if (!stall_enter(MOUNT)) {
        ((struct answer *)reply)->value = errno;
        return;
    }
    mount->waiter = getpid();
    sem_wait(&mount->answers);
    stall_leave();
}

// Each request has a subject of its own, as each fork of a service has.
static void read_fork(const void *request, void *reply G_GNUC_UNUSED,
                      int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    if (!stall_enter(stall_subject_of_process(STRANGER - *(const int *)request)))
        return;
    sem_wait(&mount->answers);
    stall_leave();
}

static void spin(const void *request G_GNUC_UNUSED, void *reply G_GNUC_UNUSED,
                 int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    mount->waiter = getpid();
    while (sem_trywait(&mount->answers) != 0)
        continue;
}

static void die(const void *request G_GNUC_UNUSED, void *reply G_GNUC_UNUSED,
                int files[WORKER_MAX_FILES] G_GNUC_UNUSED)
{
    raise(SIGKILL);
}

// A worker finds its job by address, so each must be there before the workers are started.
#define JOB(work)                                                                                  \
    {                                                                                              \
        work, sizeof(int), sizeof(struct answer), .limit_ns = LIMIT_NS                             \
    }
static const struct worker_job adding = JOB(add);
static const struct worker_job making_file = JOB(make_file);
static const struct worker_job seeking_descriptor = JOB(has_descriptor);
static const struct worker_job reading_mount = JOB(read_mount);
static const struct worker_job reading_fork = JOB(read_fork);
static const struct worker_job dying = JOB(die);
static const struct worker_job spinning = JOB(spin);
static const struct worker_job spinning_briefly = {spin, sizeof(int), sizeof(struct answer),
                                                   .limit_ns = 200 * NS_PER_MS};

static struct answer call(const struct worker_job *job, int request)
{
    struct answer answer = {0};

    assert_true(workers_call(job, getpid(), &request, &answer, NULL));
    return answer;
}

// Returns its errno value.
static int call_in_vain(const struct worker_job *job)
{
    assert_false(workers_call(job, getpid(), &(int){0}, &(struct answer){0}, NULL));
    return errno;
}

static bool is_gone(pid_t pid)
{
    return kill(pid, 0) != 0;
}

static int set_up(void **state G_GNUC_UNUSED)
{
    mount = mmap(NULL, sizeof(*mount), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (mount == MAP_FAILED || sem_init(&mount->answers, true, 0) != 0)
        return -1;
    return workers_start(NULL) ? 0 : -1;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    sem_post(&mount->answers);
    workers_stop();
    return munmap(mount, sizeof(*mount));
}

static void one_other_process_answers_each_job_afresh(void **state G_GNUC_UNUSED)
{
    const struct answer first = call(&adding, 40);
    const struct answer second = call(&adding, 2);

    assert_int_equal(first.value, 40);
    assert_int_equal(second.value, 2);
    assert_int_not_equal(first.worker, getpid());
    assert_int_equal(second.worker, first.worker);
}

static void descriptors_come_back_in_their_places(void **state G_GNUC_UNUSED)
{
    int files[WORKER_MAX_FILES];
    int content = 0;

    assert_true(workers_call(&making_file, getpid(), &(int){1234}, &(struct answer){0}, files));
    assert_int_equal(files[0], -1);
    assert_int_equal(files[2], -1);
    assert_int_equal(pread(files[1], &content, sizeof(content), 0), sizeof(content));
    assert_int_equal(content, 1234);
    close(files[1]);
}

static void a_worker_holds_none_of_our_descriptors(void **state G_GNUC_UNUSED)
{
    const int ours = fcntl(STDERR_FILENO, F_DUPFD, 100);

    assert_true(ours >= 100);
    workers_stop();
    assert_true(workers_start(NULL));
    assert_false(call(&seeking_descriptor, ours).value);
    close(ours);
}

static void a_stalled_worker_is_left_behind_and_another_serves(void **state G_GNUC_UNUSED)
{
    assert_int_equal(call_in_vain(&reading_mount), ETIMEDOUT);
    assert_true(stall_holds(MOUNT));
    assert_false(is_gone(mount->waiter));
    assert_int_not_equal(call(&adding, 1).worker, mount->waiter);
    assert_int_equal(call(&reading_mount, 0).value, ETIMEDOUT);

    // Its late reply goes to nobody, and with another at hand it is let go.
    sem_post(&mount->answers);
    assert_eventually(!stall_holds(MOUNT));
    assert_eventually(call(&adding, 5).value == 5 && is_gone(mount->waiter));
}

static void one_service_cannot_use_up_the_workers(void **state G_GNUC_UNUSED)
{
    struct answer answer;

    for (int i = 0; i < 100; i++) {
        assert_false(workers_call(&reading_fork, STRANGER, &i, &answer, NULL));
        assert_int_equal(errno, ETIMEDOUT);
    }
    assert_int_equal(call(&adding, 3).value, 3);
    // Nor does it get the one that is idle now.
    assert_false(workers_call(&adding, STRANGER, &(int){3}, &answer, NULL));

    for (int i = 0; i < 100; i++)
        sem_post(&mount->answers);
    assert_eventually(workers_call(&adding, STRANGER, &(int){3}, &answer, NULL));
}

static void a_worker_that_spins_past_its_deadline_is_killed(void **state G_GNUC_UNUSED)
{
    const pid_t worker = call(&adding, 1).worker;

    assert_int_equal(call_in_vain(&spinning_briefly), ETIMEDOUT);
    assert_eventually(is_gone(worker));
    assert_int_equal(call(&adding, 3).value, 3);
}

static void a_stalled_worker_that_is_killed_frees_its_subject(void **state G_GNUC_UNUSED)
{
    assert_int_equal(call_in_vain(&reading_mount), ETIMEDOUT);
    assert_true(mount->waiter > 0);
    assert_int_equal(kill(mount->waiter, SIGKILL), 0);
    assert_eventually(is_gone(mount->waiter));
    assert_false(stall_holds(MOUNT));
}

static void an_interrupt_kills_a_stalled_worker(void **state G_GNUC_UNUSED)
{
    assert_int_equal(call_in_vain(&reading_mount), ETIMEDOUT);
    workers_interrupt();
    assert_eventually(is_gone(mount->waiter));
}

static void *interrupt_once_at_work(void *data G_GNUC_UNUSED)
{
    while (!mount->waiter)
        g_usleep(G_TIME_SPAN_MILLISECOND);
    workers_interrupt();
    return NULL;
}

static void an_interrupt_kills_a_worker_that_is_at_work(void **state G_GNUC_UNUSED)
{
    GThread *thread = g_thread_new("interrupter", interrupt_once_at_work, NULL);

    assert_int_equal(call_in_vain(&spinning), ETIMEDOUT);
    g_thread_join(thread);
    assert_eventually(is_gone(mount->waiter));
}

static void a_worker_that_is_killed_while_idle_is_replaced(void **state G_GNUC_UNUSED)
{
    const pid_t first = call(&adding, 1).worker;

    assert_true(first > 0);
    assert_int_equal(kill(first, SIGKILL), 0);
    assert_eventually(is_gone(first));
    assert_int_not_equal(call(&adding, 1).worker, first);
    assert_true(workers_are_alive());
}

static void a_worker_that_dies_fails_only_its_job(void **state G_GNUC_UNUSED)
{
    assert_int_equal(call_in_vain(&dying), EPIPE);
    assert_int_equal(call(&adding, 3).value, 3);
}

static void the_death_of_the_template_shows(void **state G_GNUC_UNUSED)
{
    const pid_t template = call(&adding, 1).template;

    assert_true(workers_are_alive());
    assert_true(template > 1 && template != getpid());
    assert_int_equal(kill(template, SIGKILL), 0);
    assert_eventually(!workers_are_alive());
}

static void no_worker_is_started_after_an_interrupt(void **state G_GNUC_UNUSED)
{
    workers_interrupt();
    assert_int_equal(call_in_vain(&adding), ETIMEDOUT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(one_other_process_answers_each_job_afresh, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(descriptors_come_back_in_their_places, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_worker_holds_none_of_our_descriptors, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stalled_worker_is_left_behind_and_another_serves, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(one_service_cannot_use_up_the_workers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_worker_that_spins_past_its_deadline_is_killed, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_stalled_worker_that_is_killed_frees_its_subject, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_interrupt_kills_a_stalled_worker, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_interrupt_kills_a_worker_that_is_at_work, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_worker_that_is_killed_while_idle_is_replaced, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_worker_that_dies_fails_only_its_job, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_death_of_the_template_shows, set_up, tear_down),
        cmocka_unit_test_setup_teardown(no_worker_is_started_after_an_interrupt, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
