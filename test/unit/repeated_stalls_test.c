// A read of an empty pipe, or a slot that has been given up on, stands for a stalled read.
#include <errno.h>
#include <unistd.h>

#include "process/read_budget.h"
#include "process/shortage.h"
#include "process/stalls.h"
#include "sampler/guarded_thread.h"
#include "unit.h"

#define FIRST_PID 100
#define STALLS    4

// One thread after another reads the next process, which stalls.
struct series {
    int pipe[2];
    int begun;
    int answered_at; // before this stall, the earlier ones end; 0 for never
    struct guarded_stall stalls[STALLS];
};

static bool holds_any(int count)
{
    for (pid_t pid = FIRST_PID; pid < FIRST_PID + count; pid++) {
        if (stall_holds(stall_subject_of_process(pid)))
            return true;
    }
    return false;
}

static void answer(const struct series *series)
{
    for (char byte = 0; holds_any(series->begun); g_usleep(G_TIME_SPAN_MILLISECOND))
        g_assert_true(write(series->pipe[1], &byte, 1) == 1);
}

static void stall_again(struct guarded_thread *thread, bool is_successor, void *data)
{
    struct series *series = data;
    char byte;

    if (is_successor)
        series->stalls[series->begun - 1] = guarded_thread_last_stall(thread);
    if (series->begun == STALLS)
        return;
    if (series->begun == series->answered_at)
        answer(series);

    const int input = series->pipe[0];
    const uint64_t subject = stall_subject_of_process(FIRST_PID + series->begun++);
    // Answers may be left over.
    for (bool is_read = true; is_read && stall_enter(subject); stall_leave())
        is_read = read(input, &byte, 1) == 1;
}

static struct series run_series(int answered_at)
{
    struct series series = {.answered_at = answered_at};

    assert_int_equal(pipe(series.pipe), 0);
    guarded_thread_join(guarded_thread_start("series", stall_again, &series));
    answer(&series);
    close(series.pipe[0]);
    close(series.pipe[1]);
    return series;
}

static void stalls_that_follow_one_are_given_up_on_sooner(void **state G_GNUC_UNUSED)
{
    const struct series series = run_series(0);

    for (int i = 1; i < STALLS; i++) {
        assert_int_equal(series.stalls[i].pid, FIRST_PID + i);
        assert_true(10 * series.stalls[i].lasted_ns < series.stalls[0].lasted_ns);
    }
}

static void patience_returns_once_the_first_has_ended(void **state G_GNUC_UNUSED)
{
    const struct series series = run_series(2);

    assert_int_equal(series.stalls[2].lasted_ns, series.stalls[0].lasted_ns);
    assert_int_equal(series.stalls[3].lasted_ns, series.stalls[1].lasted_ns);
}

static struct stall_slot *stall(struct read_account *account, pid_t pid)
{
    struct stall_slot *slot = stall_slot_claim();

    stall_slot_use(slot, false);
    assert_true(stall_enter(stall_subject_of_process(pid)));
    assert_true(stall_slot_give_up(slot, stall_slot_call(slot)));
    stall_slot_use(NULL, false);
    read_account_note_stall(account, pid);
    return slot;
}

// 0 if the work is admitted.
static int refusal_of(struct read_account *account)
{
    const unsigned mark = shortage_mark();
    struct read_work work;

    if (read_work_begin(&work, account))
        read_work_end(&work);
    return shortage_since(mark);
}

static void a_family_with_a_few_stalls_is_stalled_until_one_ends(void **state G_GNUC_UNUSED)
{
    struct read_budget budget = {0};
    struct read_account *family = read_account_new(&budget);
    struct read_account *other = read_account_new(&budget);
    struct stall_slot *slots[READ_ACCOUNT_MAX_STALLS];

    for (int i = 0; i < READ_ACCOUNT_MAX_STALLS; i++) {
        assert_int_equal(refusal_of(family), 0);
        slots[i] = stall(family, FIRST_PID + i);
        read_account_note_stall(family, FIRST_PID + i); // counts once
    }
    assert_int_equal(refusal_of(family), ETIMEDOUT);
    assert_int_equal(refusal_of(other), 0);

    stall_slot_release(slots[1]);
    assert_int_equal(refusal_of(family), 0);
    slots[1] = stall(family, FIRST_PID + READ_ACCOUNT_MAX_STALLS);
    assert_int_equal(refusal_of(family), ETIMEDOUT);

    for (int i = 0; i < READ_ACCOUNT_MAX_STALLS; i++)
        stall_slot_release(slots[i]);
    read_account_unref(family);
    read_account_unref(other);
}

static int set_up(void **state G_GNUC_UNUSED)
{
    return stalls_init() ? 0 : -1;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stalls_that_follow_one_are_given_up_on_sooner),
        cmocka_unit_test(patience_returns_once_the_first_has_ended),
        cmocka_unit_test(a_family_with_a_few_stalls_is_stalled_until_one_ends),
    };

    return cmocka_run_group_tests(tests, set_up, NULL);
}
