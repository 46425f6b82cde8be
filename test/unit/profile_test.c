#include "profile/label_filter.h"
#include "samples.h"
#include "unit.h"

static const struct stack_node *leaf_of(const struct profile *profile, size_t row)
{
    return &stack_tree_nodes(profile_stacks(profile))[profile_row(profile, row)->stack];
}

static void samples_are_summed_by_stack_and_labels(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "b|a", 1, "1");
    add_stack(profile, "b|a", 1, "2");
    add_stack(profile, "a|b", 1, "1");
    add_stack(profile, "a", 1, "1");
    add_stack(profile, "b|a", 1, "1");

    assert_int_equal(profile_row_count(profile), 4);
    assert_int_equal(profile_row(profile, 0)->count, 2);
    assert_int_equal(profile_row(profile, 0)->weight, 2 * TEST_PERIOD);
    assert_int_equal(profile_row(profile, 0)->stack, profile_row(profile, 1)->stack);
    assert_int_equal(leaf_of(profile, 0)->parent, profile_row(profile, 3)->stack);
    assert_int_equal(stack_tree_size(profile_stacks(profile)), 1 + 4);
    assert_int_equal(profile_total_count(profile), 5);
}

static void dropping_labels_merges_rows(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "b|a", 1, "1");
    add_stack(profile, "b|a", 1, "2");
    add_stack(profile, "c|a", 1, "2");
    profile_drop_labels(profile, (const char *const[]){"pid", "thread", NULL});
    add_stack(profile, "b|a", 1, NULL);

    assert_int_equal(profile_row_count(profile), 2);
    assert_int_equal(profile_row(profile, 0)->count, 3);
    assert_int_equal(profile_row(profile, 0)->weight, 3 * TEST_PERIOD);
    assert_null(labels_find(profile_row(profile, 0)->labels, "pid"));
    assert_string_equal(labels_find(profile_row(profile, 0)->labels, "ruby"), "3.4.1");
}

// Adds `count` stacks of `depth` frames that differ in their two outermost ones.
static void add_stacks_of(struct profile *profile, const char *pid, uint32_t count, uint32_t depth)
{
    enum {
        POOL = 1000
    };
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", pid}, 1);
    const struct frame *pool[POOL];
    const struct frame *frames[POOL];

    for (int i = 0; i < POOL; i++)
        frames[i] = pool[i] = new_frame("f", i);
    for (uint32_t i = 0; i < count; i++) {
        frames[depth - 1] = pool[i / POOL];
        frames[depth - 2] = pool[i % POOL];
        add_frames(profile, frames, depth, labels);
    }
    for (int i = 0; i < POOL; i++)
        frame_unref(pool[i]);
}

static void add_distinct_stacks(struct profile *profile, uint32_t count, uint32_t depth)
{
    add_stacks_of(profile, NULL, count, depth);
}

static void assert_overflow_is_counted(const struct profile *profile, int64_t total)
{
    const size_t last = profile_row_count(profile) - 1;
    int64_t sum = 0;

    for (size_t i = 0; i <= last; i++)
        sum += profile_row(profile, i)->count;
    assert_int_equal(sum, total);
    assert_true(profile_overflow_count(profile) > 0);
    assert_string_equal(leaf_of(profile, last)->frame->function->name, FRAME_TRUNCATED);
    assert_int_equal(profile_row(profile, last)->count, profile_overflow_count(profile));
}

static void stacks_past_the_node_limit_are_truncated(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    const uint32_t count = PROFILE_MAX_NODES / 1000 + 100;

    add_distinct_stacks(profile, count, 1000);
    add_distinct_stacks(profile, 1, 1000);

    assert_in_range(stack_tree_size(profile_stacks(profile)), PROFILE_MAX_NODES - 1000,
                    PROFILE_MAX_NODES + 2);
    assert_int_equal(profile_row(profile, 0)->count, 2);
    assert_overflow_is_counted(profile, count + 1);
}

static void assert_another_finds_room(struct profile *profile)
{
    const int64_t overflow = profile_overflow_count(profile);

    assert_true(overflow > 0);
    assert_string_equal(
        labels_find(profile_row(profile, profile_row_count(profile) - 1)->labels, "pid"), "1");
    add_stacks_of(profile, "2", 1000, 100);
    assert_int_equal(profile_overflow_count(profile), overflow);
}

static void one_process_cannot_fill_a_profile(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) deep = new_profile();
    g_autoptr(profile_t) wide = new_profile();
    g_autoptr(profile_t) wordy = new_profile();
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", "1"}, 1);
    g_autofree char *padding = g_strnfill(1 << 16, 'x');

    add_stacks_of(deep, "1", PROFILE_MAX_NODES / 1000 + 100, 1000);
    assert_another_finds_room(deep);
    add_stacks_of(wide, "1", PROFILE_MAX_ROWS + 100, 2);
    assert_another_finds_room(wide);
    for (int i = 0; i < PROFILE_MAX_TEXT >> 16; i++) {
        g_autofree char *name = g_strdup_printf("%d%s", i, padding);
        const struct frame *frame = new_frame(name, 1);

        add_frames(wordy, &frame, 1, labels);
        frame_unref(frame);
    }
    assert_another_finds_room(wordy);
}

// So many rows also collide in their 32-bit keys, and must stay apart all the same.
static void samples_past_the_row_limit_are_truncated(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    add_distinct_stacks(profile, PROFILE_MAX_ROWS + 100, 2);

    assert_int_equal(profile_row_count(profile), PROFILE_MAX_ROWS + 1);
    assert_int_equal(profile_overflow_count(profile), 100);
    assert_overflow_is_counted(profile, PROFILE_MAX_ROWS + 100);
}

static bool matches(const struct label_filter *filter, const char *pid, const char *thread)
{
    g_autoptr(const_labels) labels =
        labels_get((struct label[]){{"pid", pid}, {"thread", thread}}, 2);

    return label_filter_matches(filter, labels);
}

static void a_filter_ors_values_and_ands_keys(G_GNUC_UNUSED void **state)
{
    g_autoptr(label_filter_t) filter = label_filter_new();

    assert_true(matches(filter, NULL, NULL));
    label_filter_add(filter, "pid", "1");
    label_filter_add(filter, "thread", "main");
    label_filter_add(filter, "pid", "2");

    assert_true(matches(filter, "1", "main"));
    assert_true(matches(filter, "2", "main"));
    assert_false(matches(filter, "12", "main"));
    assert_false(matches(filter, "1", "other"));
    assert_false(matches(filter, "1", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_are_summed_by_stack_and_labels),
        cmocka_unit_test(dropping_labels_merges_rows),
        cmocka_unit_test(stacks_past_the_node_limit_are_truncated),
        cmocka_unit_test(one_process_cannot_fill_a_profile),
        cmocka_unit_test(samples_past_the_row_limit_are_truncated),
        cmocka_unit_test(a_filter_ors_values_and_ands_keys),
    };

    return cmocka_run_group_tests_name("profile", tests, NULL, NULL);
}
