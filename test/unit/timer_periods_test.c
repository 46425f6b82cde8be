// Works out where the timers' firings fall in programs that repeat themselves.
#include <math.h>

#include "base/clock.h"
#include "kernel/timer_periods.h"
#include "unit.h"

#define DRAWS 40
#define JOBS  8

static const int rates[] = {1, 2, 10, 19, 89, 99, 100, 144, 250, 999, 1000, 10000};

// Of timers that started at 0.
static int64_t firings_within(const struct timer_periods *periods, int64_t from_ns, int64_t to_ns)
{
    int64_t count = 0;

    for (size_t i = 0; i < TIMERS_PER_CPU; i++)
        count += to_ns / periods->ns[i] - from_ns / periods->ns[i];
    return count;
}

// Independent samples would stray further than three standard deviations once in 400 tries.
static void assert_job_gets_its_due(const struct timer_periods *periods, int64_t period_ns,
                                    int64_t start_ns, int64_t length_ns, int64_t every_ns, int runs)
{
    const double chance = (double)length_ns / (double)period_ns;
    int64_t count = 0;

    for (int run = 0; run < runs; run++, start_ns += every_ns)
        count += firings_within(periods, start_ns, start_ns + length_ns);
    if (fabs((double)count - runs * chance) > 3 * sqrt(runs * chance * (1 - chance)))
        fail_msg("%d runs got %d samples, a period being %.0f ns", runs, (int)count,
                 (double)period_ns);
}

static void for_each_draw(void (*check)(const struct timer_periods *periods, int64_t period_ns,
                                        int64_t start_ns))
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (size_t i = 0; i < G_N_ELEMENTS(rates) * DRAWS; i++) {
        const int64_t period_ns = NS_PER_SECOND / rates[i / DRAWS];
        const struct timer_periods periods = timer_periods_draw(period_ns, random);

        check(&periods, period_ns, (int64_t)g_rand_double_range(random, 0, 100 * NS_PER_SECOND));
    }
}

static void check_total(const struct timer_periods *periods, int64_t period_ns, int64_t start_ns)
{
    const int64_t due = 100000;

    assert_in_range(firings_within(periods, start_ns, start_ns + due * period_ns),
                    due - TIMERS_PER_CPU, due + TIMERS_PER_CPU);
    assert_true(periods->ns[0] < 2 * period_ns && periods->ns[1] > 2 * period_ns);
}

static void check_halves(const struct timer_periods *periods, int64_t period_ns, int64_t start_ns)
{
    for (int runs = 16; runs <= 1024; runs *= 4)
        assert_job_gets_its_due(periods, period_ns, start_ns, period_ns / 2, period_ns, runs);
}

static void check_jobs(const struct timer_periods *periods, int64_t period_ns, int64_t start_ns)
{
    for (int job = 0; job < JOBS; job++)
        assert_job_gets_its_due(periods, period_ns, start_ns + job * NS_PER_SECOND / JOBS,
                                period_ns / 2, NS_PER_SECOND, 32);
}

static void the_timers_add_up_to_the_rate(void **state G_GNUC_UNUSED)
{
    for_each_draw(check_total);
}

static void half_of_a_loop_at_the_rate_gets_half(void **state G_GNUC_UNUSED)
{
    for_each_draw(check_halves);
}

static void jobs_that_run_once_a_second_get_their_due(void **state G_GNUC_UNUSED)
{
    for_each_draw(check_jobs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_timers_add_up_to_the_rate),
        cmocka_unit_test(half_of_a_loop_at_the_rate_gets_half),
        cmocka_unit_test(jobs_that_run_once_a_second_get_their_due),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
