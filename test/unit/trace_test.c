#include "cli/trace/distribution.h"
#include "cli/trace/view.h"
#include "samples.h"
#include "unit.h"

struct printed {
    const char *name;
    int64_t count;
    int64_t weight;
    struct call_step step;
};

static char *print_all(const struct trace_view *view, char *pattern, const struct printed *events,
                       size_t count)
{
    g_autoptr(trace_text_t) text = trace_text_new((char *[]){pattern, NULL}, NULL);
    g_autoptr(const_labels) labels = labels_get(&(struct label){"thread", "a\033b"}, 1);
    g_autoptr(GRegex) origin =
        g_regex_new("^[\\d:.]{15} 1/2 +a\\\\x1bb {5}", G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    void *state = view->new_state();

    for (size_t i = 0; i < count; i++) {
        const struct trace_event event = {
            .count = events[i].count,
            .weight = events[i].weight,
            .pid = 1,
            .tid = 2,
            .labels = labels,
            .method = new_frame(events[i].name, 3),
            .step = events[i].step,
        };
        view->print(state, text, &event, lines);
        frame_unref(event.method);
    }
    if (view->conclude)
        view->conclude(state, lines);
    view->free_state(state);
    return g_regex_replace_literal(origin, lines->str, -1, 0, "", 0, NULL);
}

static void matched_calls_are_indented_by_each_other(G_GNUC_UNUSED void **state)
{
    const struct printed events[] = {
        {"m\n", 1, 0, {false, 2, 7}},      {"other", 1, 0, {false, 3, 7}},
        {"m2", 1, 0, {false, 4, 7}},       {"m3", 1, -1, {true, 0, 8}},
        {"m\n", 1, 1500000, {true, 2, 7}},
    };
    g_autofree char *lines = print_all(&trace_calls_view, "^m", events, G_N_ELEMENTS(events));

    assert_string_equal(lines, "-> m\\x0a  app.rb:3\n"
                               "  -> m2  app.rb:3\n"
                               "== fiber 2\n"
                               "<- m3  app.rb:3\n"
                               "== fiber 1\n"
                               "<- m\\x0a  app.rb:3  1.500 ms\n");
}

static void sums_of_steps_count_only_in_the_sum(G_GNUC_UNUSED void **state)
{
    const struct printed events[] = {
        {"a", 1, 1000000, {0}}, {"a", 1, 3000000, {0}}, {"b", 0, 9000000, {0}}};
    g_autofree char *lines = print_all(&trace_gc_view, NULL, events, G_N_ELEMENTS(events));

    assert_contains(lines, "9.000 ms  b  app.rb:3  (sum of steps)\n");
    assert_contains(
        lines, "count                2\nsum             13.000 ms\nmean             2.000 ms\n"
               "min              1.000 ms\nmax              3.000 ms\ndeviation        1.000 ms\n");
    assert_contains(lines, "512 -> 1023              1 |");
    assert_contains(lines, "1024 -> 2047              0 |");
    assert_contains(lines, "9.000 ms of the sum");
}

static void percentiles_are_within_their_bucket(G_GNUC_UNUSED void **state)
{
    for (int64_t scale = 1; scale <= INT64_C(1000000000000); scale *= 100) {
        g_autofree struct distribution *distribution = g_new0(struct distribution, 1);
        for (int64_t value = 1; value <= 100; value++)
            distribution_add(distribution, value * scale);
        for (unsigned percent = 1; percent <= 100; percent++) {
            const int64_t exact = percent * scale;
            assert_in_range(distribution_percentile(distribution, percent), exact - exact / 250,
                            exact + exact / 250);
        }
    }
}

static void a_full_queue_drops_and_marks_the_gap(G_GNUC_UNUSED void **state)
{
    g_autoptr(trace_queue_t) queue = trace_queue_new();
    g_autoptr(const_labels) labels = labels_get(NULL, 0);
    const struct trace_event event = {.labels = labels};

    for (int i = 0; i < TRACE_QUEUE_CAPACITY + 3; i++)
        trace_queue_push(queue, &event);
    assert_int_equal(trace_queue_take(queue)->len, TRACE_QUEUE_CAPACITY);
    trace_queue_push(queue, &event);
    trace_queue_close(queue);
    assert_int_equal(g_array_index(trace_queue_take(queue), struct trace_event, 0).dropped_before,
                     3);
    assert_null(trace_queue_take(queue));
    assert_int_equal(trace_queue_dropped(queue), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matched_calls_are_indented_by_each_other),
        cmocka_unit_test(sums_of_steps_count_only_in_the_sum),
        cmocka_unit_test(percentiles_are_within_their_bucket),
        cmocka_unit_test(a_full_queue_drops_and_marks_the_gap),
    };

    return cmocka_run_group_tests_name("trace", tests, NULL, NULL);
}
