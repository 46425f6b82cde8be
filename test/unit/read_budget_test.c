#include "process/read_budget.h"

#include <errno.h>

#include "base/clock.h"
#include "process/shortage.h"
#include "unit.h"

#define START_NS (1000 * NS_PER_SECOND)
#define READ_NS  NS_PER_MS
#define FORKS    8

static struct read_budget budget;
static struct read_account *greedy;
static struct read_account *modest;
static int64_t now_ns;

static int set_up(void **state G_GNUC_UNUSED)
{
    budget = (struct read_budget){0};
    greedy = read_account_new(&budget);
    modest = read_account_new(&budget);
    now_ns = START_NS;
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    read_account_unref(greedy);
    read_account_unref(modest);
    return 0;
}

// A read takes its time on the made-up clock.
static bool try_read(struct read_account *account)
{
    if (!read_account_admits(account, now_ns))
        return false;
    now_ns += READ_NS;
    read_account_charge(account, READ_NS, now_ns);
    return true;
}

static int reads_until_refused(struct read_account *account)
{
    int reads = 0;

    while (reads < 100000 && try_read(account))
        reads++;
    return reads;
}

// Each reads whenever it may. Returns how many reads each had in ten seconds, after the burst.
static void compete(struct read_account *const *accounts, size_t count, int *reads)
{
    const int64_t from_ns = now_ns + 10 * NS_PER_SECOND;

    while (now_ns < from_ns + 10 * NS_PER_SECOND) {
        for (size_t i = 0; i < count; i++)
            reads[i] += try_read(accounts[i]) && now_ns > from_ns;
        now_ns += READ_NS / 10;
    }
}

static void a_burst_is_admitted(void **state G_GNUC_UNUSED)
{
    // Half a second, and half of the second that this takes.
    assert_in_range(reads_until_refused(greedy), 995, 1005);
}

static void idle_time_saves_up_no_more_than_a_burst(void **state G_GNUC_UNUSED)
{
    const int first = reads_until_refused(greedy);

    now_ns += 3600 * NS_PER_SECOND;
    assert_int_equal(reads_until_refused(greedy), first);
}

static void one_account_gets_half_of_the_time(void **state G_GNUC_UNUSED)
{
    int reads = 0;

    compete(&greedy, 1, &reads);
    assert_in_range(reads, 4950, 5050);
}

static void a_modest_account_goes_on_while_a_greedy_one_is_refused(void **state G_GNUC_UNUSED)
{
    for (int round = 0; round < 300; round++) {
        reads_until_refused(greedy);
        assert_false(read_account_admits(greedy, now_ns));
        assert_true(try_read(modest));
        now_ns += 10 * READ_NS;
    }
}

static void a_modest_account_is_refused_beyond_its_reserve(void **state G_GNUC_UNUSED)
{
    reads_until_refused(greedy);
    assert_in_range(reads_until_refused(modest), 20, 30);
}

static void forks_with_one_account_get_one_share(void **state G_GNUC_UNUSED)
{
    struct read_account *accounts[FORKS + 1] = {[FORKS] = modest};
    int reads[FORKS + 1] = {0};
    int of_forks = 0;

    for (int i = 0; i < FORKS; i++)
        accounts[i] = read_account_ref(greedy);
    compete(accounts, FORKS + 1, reads);
    for (int i = 0; i < FORKS; i++) {
        of_forks += reads[i];
        read_account_unref(accounts[i]);
    }
    assert_in_range(of_forks, 2400, 2600);
    assert_in_range(reads[FORKS], 2400, 2600);
}

static void a_refused_account_recovers(void **state G_GNUC_UNUSED)
{
    read_account_charge(greedy, 800 * NS_PER_MS, now_ns);
    assert_false(read_account_admits(greedy, now_ns + 599 * NS_PER_MS));
    assert_true(read_account_admits(greedy, now_ns + 600 * NS_PER_MS));
}

static void a_stopped_daemon_leaves_a_short_debt(void **state G_GNUC_UNUSED)
{
    read_account_charge(greedy, 3600 * NS_PER_SECOND, now_ns);
    assert_false(read_account_admits(greedy, now_ns));
    assert_true(read_account_admits(greedy, now_ns + NS_PER_SECOND));
}

static void any_debt_is_paid_in_ten_seconds(void **state G_GNUC_UNUSED)
{
    for (int i = 0; i < 100; i++)
        read_account_charge(greedy, NS_PER_SECOND, now_ns);
    assert_false(read_account_admits(greedy, now_ns + 8 * NS_PER_SECOND));
    assert_true(read_account_admits(greedy, now_ns + 10 * NS_PER_SECOND));
}

static void refused_work_is_a_shortage(void **state G_GNUC_UNUSED)
{
    const unsigned mark = shortage_mark();
    struct read_work work;

    // Work goes by the real clock, so the debt lies far in its future.
    read_account_charge(greedy, NS_PER_SECOND, INT64_MAX / 2);
    assert_true(read_work_begin(&work, NULL));
    assert_int_equal(shortage_since(mark), 0);
    assert_false(read_work_begin(&work, greedy));
    assert_int_equal(errno, EDQUOT);
    assert_int_equal(shortage_since(mark), EDQUOT);
}

static void a_stall_is_charged_to_the_account_at_work(void **state G_GNUC_UNUSED)
{
    const int64_t before_ns = clock_now_ns();
    struct read_work work;

    assert_true(read_work_begin(&work, greedy));
    read_budget_charge_stall(&budget, 600 * NS_PER_MS);
    assert_false(read_account_admits(greedy, before_ns));
    assert_true(read_account_admits(modest, before_ns));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_burst_is_admitted, set_up, tear_down),
        cmocka_unit_test_setup_teardown(idle_time_saves_up_no_more_than_a_burst, set_up, tear_down),
        cmocka_unit_test_setup_teardown(one_account_gets_half_of_the_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_modest_account_goes_on_while_a_greedy_one_is_refused,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_modest_account_is_refused_beyond_its_reserve, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(forks_with_one_account_get_one_share, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refused_account_recovers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stopped_daemon_leaves_a_short_debt, set_up, tear_down),
        cmocka_unit_test_setup_teardown(any_debt_is_paid_in_ten_seconds, set_up, tear_down),
        cmocka_unit_test_setup_teardown(refused_work_is_a_shortage, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stall_is_charged_to_the_account_at_work, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
