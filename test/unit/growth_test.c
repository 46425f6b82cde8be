#include "sampler/growth.h"

#include "sampler/faults/turnover.h"
#include "sampler/probes/survival_rates.h"
#include "samples.h"
#include "unit.h"

#define RSS (&profile_types[PROFILE_RSS])

#define LINE  1
#define STACK 1

static void add_weight(const struct sample *sample, void *sum)
{
    *(int64_t *)sum += sample->weight;
}

static struct gain gain_at(const struct frame *frame, double bytes)
{
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", "7"}, 1);
    const struct sample sample = {.labels = labels, .depth = 1, .frames = &frame};

    return gain_make(held_new(&sample, NULL), 0, 1, bytes);
}

static void test_history_sums_to_each_stacks_peak(void **state G_GNUC_UNUSED)
{
    int64_t sum = 0;
    const struct interest interest = {.type = RSS, .deliver = add_weight, .data = &sum};
    g_autoptr(GPtrArray) histories =
        g_ptr_array_new_with_free_func((GDestroyNotify)subscription_free);
    struct subscription *history = subscription_new(&interest, 1);
    const struct frame *cache = new_frame("cache", 1);
    const struct frame *leak = new_frame("leak", 2);
    struct growth growth = {0};

    history->from_ns = 0;
    history->to_ns = INT64_MAX;
    g_ptr_array_add(histories, history);
    for (int round = 1; round <= 100; round++) {
        struct gain refilled = gain_at(cache, round == 50 ? 7000 : 5000);
        struct gain leaked = gain_at(leak, 100);

        assert_false(gain_is_ripe(&leaked, GROWTH_RIPE_NS - 1));
        assert_true(gain_is_ripe(&leaked, GROWTH_RIPE_NS));
        growth_report(&growth, &refilled, 1, histories, RSS, GROWTH_RIPE_NS);
        growth_release(&growth, &refilled);
        growth_report(&growth, &leaked, 1, histories, RSS, GROWTH_RIPE_NS);
        assert_false(gain_is_ripe(&leaked, GROWTH_RIPE_NS));
        gain_clear(&refilled);
        gain_clear(&leaked);
    }
    assert_int_equal(sum, 7000 + 100 * 100);
    growth_clear(&growth);
    frame_unref(cache);
    frame_unref(leak);
}

static void test_thinning_keeps_the_sum(void **state G_GNUC_UNUSED)
{
    const int count = 40000;
    int kept = 0;
    double sum = 0;

    for (int i = 0; i < count; i++) {
        struct gain gain = {.bytes = 10, .scale = 1};

        if (gain_survives_thinning(&gain, gain.bytes, 40)) {
            kept++;
            sum += gain.bytes * gain.scale;
        }
    }
    // Six standard deviations of so many draws at one in four.
    assert_in_range(kept, count / 4 - 520, count / 4 + 520);
    assert_int_equal((int64_t)sum, 40 * (int64_t)kept);
}

static void test_a_growing_table_is_no_working_set(void **state G_GNUC_UNUSED)
{
    struct turnover turnover = {0};

    for (int size = 1; size < 64; size *= 2)
        turnover_note_release(&turnover, LINE, size, size * NS_PER_SECOND);
    turnover_begin_tally(&turnover);
    turnover_tally(&turnover, LINE, 64, 0);
    assert_true(turnover_lasting_share(&turnover, LINE, 0) == 1);
    turnover_clear(&turnover);
}

static void test_a_line_that_churns_keeps_what_outlasts_the_rest(void **state G_GNUC_UNUSED)
{
    struct turnover turnover = {0};

    turnover_note_release(&turnover, LINE, 900, NS_PER_SECOND);
    turnover_begin_tally(&turnover);
    turnover_tally(&turnover, LINE, 100, NS_PER_SECOND);
    assert_true(turnover_lasting_share(&turnover, LINE, NS_PER_SECOND) == 0);
    turnover_tally(&turnover, LINE, 100, 10 * NS_PER_SECOND);
    assert_true(turnover_lasting_share(&turnover, LINE, 10 * NS_PER_SECOND) == 1);
    assert_float_equal(turnover_lasting_share(&turnover, LINE, NS_PER_SECOND), 0.1, 1e-6);
    turnover_clear(&turnover);
}

static void test_undecided_objects_go_by_their_stacks_past(void **state G_GNUC_UNUSED)
{
    struct survival_rates rates = {0};

    assert_true(survival_outlook(&rates, STACK, STAGE_NEW).is_untried);
    survival_note_advance(&rates, STACK, STAGE_NEW, STAGE_MARKED_ONCE, 1, 40);
    survival_note_death(&rates, STACK, STAGE_NEW, 1);
    assert_float_equal(survival_outlook(&rates, STACK, STAGE_NEW).share, 0.5, 1e-6);

    survival_note_death(&rates, STACK, STAGE_NEW, 2);
    assert_true(survival_outlook(&rates, STACK, STAGE_MARKED_ONCE).share == 0);

    survival_note_advance(&rates, STACK, STAGE_MARKED_ONCE, STAGE_OLD, 3, 40);
    assert_true(survival_outlook(&rates, STACK, STAGE_OLD).awaits_major);
    survival_note_advance(&rates, STACK, STAGE_OLD, STAGE_CONFIRMED, 4, 40);
    for (int i = 0; i < 3; i++)
        survival_note_death(&rates, STACK, STAGE_OLD, 4);
    assert_float_equal(survival_outlook(&rates, STACK, STAGE_OLD).share, 0.25, 1e-6);
    assert_true(survival_outlook(&rates, STACK, STAGE_CONFIRMED).share == 1);
    survival_clear(&rates);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_history_sums_to_each_stacks_peak),
        cmocka_unit_test(test_thinning_keeps_the_sum),
        cmocka_unit_test(test_a_growing_table_is_no_working_set),
        cmocka_unit_test(test_a_line_that_churns_keeps_what_outlasts_the_rest),
        cmocka_unit_test(test_undecided_objects_go_by_their_stacks_past),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
