// When versions ran, through history's files, and the deploys that follow from it.
#include <inttypes.h>

#include "samples.h"
#include "store/deploys.h"
#include "store/merge.h"
#include "store/version_record.h"
#include "unit.h"

#define NOW 2000

// In seconds. A list ends with one that has no version.
struct run {
    const char *version;
    int64_t from;
    int64_t to;
    const char *namespace;
};

static struct version_log *log_within(const struct run *runs, int64_t from, int64_t to)
{
    struct version_log *log = version_log_new();

    for (; runs->version; runs++) {
        const struct label items[] = {
            {"service", "web"}, {"version", runs->version}, {"namespace", runs->namespace}};
        g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));

        version_log_add(log, (struct version_span){labels, 1000 * MAX(runs->from, from),
                                                   1000 * MIN(runs->to, to)});
    }
    return log;
}

static struct part *merge(const GPtrArray *parts)
{
    g_autoptr(GBytes) file = merge_parts(parts, (struct cancel){0}, &(bool){0});

    return part_of_content(file);
}

// It writes a file for each 100 seconds, and merges them.
static struct version_log *merged_log(const struct run *runs)
{
    g_autoptr(GPtrArray) files = parts_new();

    for (int64_t from = 0; from < NOW; from += 100) {
        g_autoptr(profile_t) profile = new_profile();
        g_autoptr(version_log_t) log = log_within(runs, from, from + 100);
        g_autoptr(GPtrArray) window = parts_new();
        void *records[RECORD_KIND_COUNT] = {[RECORD_VERSIONS] = log->spans->len ? log : NULL};
        struct part *part = part_of_profile(profile);

        part->records = records;
        g_ptr_array_add(window, part);
        g_ptr_array_add(files, merge(window));
    }

    g_autoptr(part_t) merged = merge(files);
    return part_record(merged, RECORD_VERSIONS, NULL);
}

static void assert_marks(const struct run *runs, const char *expected)
{
    g_autoptr(version_log_t) log = merged_log(runs);
    g_autoptr(GArray) deploys = deploys_find(log, INT64_C(1000) * NOW);
    g_autoptr(GString) marks = g_string_new(NULL);

    for (guint i = 0; i < deploys->len; i++) {
        const struct deploy *deploy = &g_array_index(deploys, struct deploy, i);

        g_string_append_printf(marks, "%s%s>%s@%" PRId64, i ? " " : "", deploy->previous,
                               labels_find(deploy->labels, "version"), deploy->time_ms / 1000);
    }
    assert_string_equal(marks->str, expected);
}

#define RUNS(...) ((const struct run[]){__VA_ARGS__, {0}})
#define RUN(name, start, end)                                                                      \
    {                                                                                              \
        .version = (name), .from = (start), .to = (end)                                            \
    }

static void a_rolling_deploy_is_one_mark(void **state G_GNUC_UNUSED)
{
    assert_marks(RUNS(RUN("a", 0, 510), RUN("a", 0, 650), RUN("b", 505, NOW), RUN("b", 640, NOW)),
                 "a>b@505");
    // Its migrations come first.
    assert_marks(RUNS(RUN("a", 0, 650), RUN("b", 505, 510), RUN("b", 600, NOW)), "a>b@505");
    // One process of the old version never stops.
    assert_marks(RUNS(RUN("a", 0, NOW), RUN("b", 505, 900), RUN("c", 903, NOW)), "a>b@505 b>c@903");
}

static void a_rollback_is_one_mark(void **state G_GNUC_UNUSED)
{
    assert_marks(RUNS(RUN("a", 0, 520), RUN("b", 505, 590), RUN("a", 550, NOW)), "a>b@505 b>a@550");
    assert_marks(RUNS(RUN("a", 0, NOW), RUN("b", 505, 590)), "a>b@505 b>a@590");
}

static void a_restart_is_no_mark(void **state G_GNUC_UNUSED)
{
    assert_marks(RUNS(RUN("a", 0, 500), RUN("a", 1500, NOW)), "");
    assert_marks(
        RUNS(RUN("b", 0, 500), RUN("a", 100, 500), RUN("a", 1500, NOW), RUN("b", 1501, NOW)),
        "b>a@100");
    assert_marks(RUNS(RUN("a", 0, 503), RUN("b", 100, 500)), "a>b@100");
    assert_marks(RUNS(RUN("a", 0, NOW), RUN("b", 0, NOW)), "");
    // What was deployed meanwhile is.
    assert_marks(RUNS(RUN("a", 0, 500), RUN("b", 1500, NOW)), "a>b@1500");
}

static void namespaces_are_apart(void **state G_GNUC_UNUSED)
{
    assert_marks(RUNS({"a", 0, NOW, "production"}, {"b", 100, 900, "staging"}), "");
}

static void time_counts_once_and_without_gaps(void **state G_GNUC_UNUSED)
{
    g_autoptr(version_log_t) log = merged_log(
        RUNS(RUN("a", 5, 250), RUN("a", 120, 333), {"a", 300, 400, "other"}, RUN("a", 1000, 1007)));

    assert_int_equal(log->spans->len, 3);
    assert_int_equal(version_log_time_ms(log), 1000 * (395 + 7));
}

static void past_the_limit_the_shortest_go(void **state G_GNUC_UNUSED)
{
    g_autoptr(version_log_t) log = log_within(RUNS(RUN("a", 1000, NOW)), 0, NOW);
    const struct labels *labels = version_log_span(log, 0)->labels;

    for (int64_t i = 0; i < INT64_C(5) * VERSION_LOG_SPANS; i++)
        version_log_add(log, (struct version_span){labels, 2 * i, 2 * i + 1});
    version_log_tidy(log);
    assert_int_equal(log->spans->len, VERSION_LOG_SPANS);
    assert_int_equal(version_log_span(log, VERSION_LOG_SPANS - 1)->to_ms, 1000 * NOW);
}

static void malformed_spans_are_refused(void **state G_GNUC_UNUSED)
{
    for (int fault = 0; fault <= 5; fault++) {
        g_autoptr(version_log_t) log = log_within(RUNS(RUN("a", 0, NOW)), 0, NOW);
        g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
        History__Versions *message = (History__Versions *)version_record_type.encode(log, memory);

        message->span_from_ms[0] = fault == 1 ? -1 : 0;
        message->span_length_ms[0] = fault == 2 ? INT64_MAX : 1;
        message->n_span_length_ms -= fault == 3;
        message->span_labels->text[0] =
            fault == 4 ? (char *)"other" : message->span_labels->text[0];
        message->span_labels = fault == 5 ? NULL : message->span_labels;

        g_autoptr(version_log_t) decoded = version_record_type.decode(&message->base);
        assert_int_equal(decoded == NULL, fault != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rolling_deploy_is_one_mark),
        cmocka_unit_test(a_rollback_is_one_mark),
        cmocka_unit_test(a_restart_is_no_mark),
        cmocka_unit_test(namespaces_are_apart),
        cmocka_unit_test(time_counts_once_and_without_gaps),
        cmocka_unit_test(past_the_limit_the_shortest_go),
        cmocka_unit_test(malformed_spans_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
