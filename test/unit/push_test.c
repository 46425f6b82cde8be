#include "pushed.h"
#include "samples.h"

// The profile has one service at most. NULL if there is nothing to send.
static struct push_batch *make_batch(const struct profile *profile, char *const *dropped,
                                     struct push_position done)
{
    g_autoptr(push_labelling_t) labelling = push_labelling_new(NULL, dropped, NULL);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);

    g_hash_table_insert(wanted, "ruby", &done);
    g_autoptr(GPtrArray) batches = push_batches_make(profile, labelling, wanted);
    return batches->len ? g_ptr_array_steal_index(batches, 0) : NULL;
}

// Checks each request against Pyroscope's default limits, and their sum against the profile.
static GPtrArray *split_without(const struct profile *profile, char *const *dropped)
{
    struct push_batch *batch = make_batch(profile, dropped, (struct push_position){0});
    GPtrArray *parts = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    int64_t count = 0, weight = 0, time_ns = 0;

    for (const GList *link = batch ? batch->requests.head : NULL; link; link = link->next) {
        struct profile *part = read_request(link->data);

        assert_true(profile_header(part)->time_ns > time_ns);
        time_ns = profile_header(part)->time_ns;
        count += profile_total_count(part);
        weight += profile_total_weight(part);
        g_ptr_array_add(parts, part);
    }
    push_batch_free(batch);
    assert_int_equal(count, profile_total_count(profile));
    assert_int_equal(weight, profile_total_weight(profile));
    return parts;
}

static GPtrArray *split(const struct profile *profile)
{
    return split_without(profile, NULL);
}

static void a_request_holds_at_most_16000_samples(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    for (int32_t line = 1; line <= 16000; line++)
        add_stack(profile, "a", line, "1");
    add_stack(profile, "a", 1, "2"); // the same sample, once its pid is gone
    g_autoptr(GPtrArray) whole = split(profile);
    assert_int_equal(whole->len, 1);

    add_stack(profile, "b", 1, "1");
    g_autoptr(GPtrArray) parts = split(profile);
    assert_int_equal(parts->len, 2);
}

static void a_large_profile_is_split_by_size(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    for (int i = 0; i < 5001; i++) {
        g_autofree char *name = g_strdup_printf("m%01000d", i);
        add_stack(profile, name, 1, "1");
    }
    g_autoptr(GPtrArray) parts = split(profile);
    assert_in_range(parts->len, 3, 8);
}

static void an_estimate_is_sent_with_its_number_of_samples(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(const_labels) none = labels_get(NULL, 0);
    const struct frame *frame = new_frame("a", 1);

    profile_add(profile, &(struct sample){.count = 500,
                                          .labels = none,
                                          .depth = 1,
                                          .frames = &frame,
                                          .is_estimate = true,
                                          .observations = 7});
    frame_unref(frame);

    g_autoptr(GPtrArray) parts = split(profile);
    assert_int_equal(profile_row(parts->pdata[0], 0)->observations, 7);
}

static void an_idle_window_sends_nothing(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(GPtrArray) parts = split(profile);

    assert_int_equal(parts->len, 0);
}

// Each frame's line is its distance from the root.
static void assert_stack_is_sent(int32_t depth, int expected_gaps)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(const_labels) none = labels_get(NULL, 0);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);

    for (int32_t line = depth; line > 0; line--)
        g_ptr_array_add(frames, (void *)new_frame("a", line));
    add_frames(profile, (const struct frame *const *)frames->pdata, frames->len, none);

    g_autoptr(GPtrArray) parts = split(profile);
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(parts->pdata[0]));
    const uint32_t leaf = profile_row(parts->pdata[0], 0)->stack;
    int gaps = 0;

    assert_int_equal(nodes[leaf].depth, 1000);
    for (uint32_t id = leaf; id != STACK_EMPTY; id = nodes[id].parent) {
        const int32_t place = (int32_t)nodes[id].depth;

        if (g_str_equal(nodes[id].frame->function->name, "(truncated)"))
            gaps++;
        else
            assert_int_equal(nodes[id].frame->line, gaps ? place : place + depth - 1000);
    }
    assert_int_equal(gaps, expected_gaps);
}

static void a_deep_stack_keeps_its_leaves_and_its_root(G_GNUC_UNUSED void **state)
{
    assert_stack_is_sent(1000, 0);
    assert_stack_is_sent(1001, 1);
    assert_stack_is_sent(1024, 1);
}

static void a_window_is_resumed_whatever_the_order_of_its_rows(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) live = new_profile();
    g_autoptr(profile_t) recalled = new_profile();

    for (int32_t line = 1; line <= 20000; line++) {
        add_stack(live, "b|a", line, "1");
        add_stack(recalled, "b|a", 20001 - line, "1");
    }

    struct push_batch *before = make_batch(live, NULL, (struct push_position){0});
    const struct push_request *sent = before->requests.head->data;
    struct push_batch *after = make_batch(recalled, NULL, (struct push_position){sent->rows, 1});
    g_autoptr(profile_t) all = read_request(sent);
    g_autoptr(profile_t) rest = read_request(after->requests.head->data);

    assert_int_equal(after->requests.length, 1);
    assert_true(profile_header(rest)->time_ns > profile_header(all)->time_ns);
    profile_merge(all, rest, NULL, false);
    assert_int_equal(profile_total_count(all), 20000);
    assert_int_equal(profile_row_count(all), 20000);
    push_batch_free(before);
    push_batch_free(after);
}

static void samples_merge_once_a_label_is_dropped(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    const struct frame *frame = new_frame("a", 1);

    for (int i = 0; i < 4; i++) {
        const struct label items[] = {{"pod", i % 2 ? "web-1" : "web-2"},
                                      {"endpoint", i / 2 ? "A#show" : "B#show"}};
        g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));

        add_frames(profile, &frame, 1, labels);
    }
    frame_unref(frame);

    g_autoptr(GPtrArray) parts = split_without(profile, (char *[]){"mode, pod", "pid", NULL});
    const struct labels *left = profile_row(parts->pdata[0], 0)->labels;
    assert_int_equal(profile_row_count(parts->pdata[0]), 2);
    assert_int_equal(left->count, 1);
    assert_string_equal(left->items[0].key, "endpoint");
}

static void a_peer_is_never_pushed(G_GNUC_UNUSED void **state)
{
    const struct label items[] = {{"peer", "10.0.0.5:5432"}, {"state", "blocked"}};
    g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));
    g_autoptr(profile_t) profile = new_profile();
    const struct frame *frame = new_frame("a", 1);

    add_frames(profile, &frame, 1, labels);
    frame_unref(frame);

    g_autoptr(GPtrArray) parts = split(profile);
    const struct labels *left = profile_row(parts->pdata[0], 0)->labels;
    assert_null(labels_find(left, "peer"));
    assert_string_equal(labels_find(left, "state"), "blocked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_holds_at_most_16000_samples),
        cmocka_unit_test(a_large_profile_is_split_by_size),
        cmocka_unit_test(an_estimate_is_sent_with_its_number_of_samples),
        cmocka_unit_test(an_idle_window_sends_nothing),
        cmocka_unit_test(a_deep_stack_keeps_its_leaves_and_its_root),
        cmocka_unit_test(a_window_is_resumed_whatever_the_order_of_its_rows),
        cmocka_unit_test(samples_merge_once_a_label_is_dropped),
        cmocka_unit_test(a_peer_is_never_pushed),
    };

    return cmocka_run_group_tests_name("push", tests, NULL, NULL);
}
