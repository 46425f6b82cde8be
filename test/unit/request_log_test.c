#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "format/format.h"
#include "format/pprof_reader.h"
#include "format/request_report.h"
#include "store/merge.h"

#include "samples.h"
#include "unit.h"

#define START_NS (INT64_C(1798168320) * NS_PER_SECOND)

static const struct labels *labels_of(const char *endpoint, int pid)
{
    g_autofree char *text = g_strdup_printf("%d", pid);

    return labels_get((struct label[]){{"endpoint", endpoint}, {"pid", text}, {"service", "shop"}},
                      3);
}

static void add_step(struct slow_request *request, const char *method, const char *state,
                     int64_t from_ns, int64_t to_ns)
{
    g_autoptr(const_labels) labels = labels_get(&(struct label){"state", state}, 1);
    const struct frame *frames[] = {new_frame(method, 2), new_frame("dispatch", 9)};

    profile_add(request->profile, &(struct sample){.time_ns = from_ns,
                                                   .count = 1,
                                                   .weight = to_ns - from_ns,
                                                   .labels = labels,
                                                   .depth = 2,
                                                   .frames = frames});
    frame_unref(frames[0]);
    frame_unref(frames[1]);
}

// It runs for a quarter of its time, waits for half, and runs again.
static struct slow_request *new_slow(const struct labels *labels, int64_t duration_ns)
{
    static uint32_t last_id;
    struct slow_request *request = slow_request_new();

    request->id = ++last_id;
    request->labels = labels_ref(labels);
    request->start_ns = START_NS;
    request->may_be_older = true;
    request->duration_ns = duration_ns;
    request->profile =
        profile_new(&(struct profile_header){.type = &profile_types[PROFILE_WALL], .period = 1});
    profile_keep_timeline(request->profile);
    add_step(request, "render", "running", 0, duration_ns / 4);
    add_step(request, "query", "blocked", duration_ns / 4, duration_ns / 4 * 3);
    add_step(request, "render", "running", duration_ns / 4 * 3, duration_ns);
    g_array_append_vals(request->waits,
                        &(struct request_wait){g_strdup("10.0.0.5:5432"), g_strdup("post.rb:12"), 3,
                                               duration_ns / 2},
                        1);
    return request;
}

static void add_request(struct request_log *log, const char *endpoint, int pid, int64_t duration_ms,
                        double count)
{
    g_autoptr(const_labels) labels = labels_of(endpoint, pid);
    g_autoptr(slow_request_t) slow =
        duration_ms >= 100 ? new_slow(labels, duration_ms * NS_PER_MS) : NULL;
    const struct request_end end = {.count = fabs(count),
                                    .is_uncounted = count < 0,
                                    .duration_ns = duration_ms * NS_PER_MS,
                                    .cpu_ns = NS_PER_MS,
                                    .waits = 3,
                                    .slow = slow};

    request_log_add(log, &(struct sample){.labels = labels, .request = &end});
}

// It takes the log.
static void add_file(GPtrArray *files, struct request_log *log)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(GPtrArray) parts = parts_new();
    void *records[RECORD_KIND_COUNT] = {[RECORD_REQUESTS] = log, [RECORD_SLOW_PROFILES] = log};

    log->duration_ms = WINDOW_MS;
    g_ptr_array_add(parts, part_of_profile(profile));
    ((struct part *)parts->pdata[0])->records = records;

    g_autoptr(GBytes) file = merge_parts(parts, (struct cancel){0}, &(bool){0});
    g_ptr_array_add(files, part_of_content(file));
    request_log_free(log);
}

static struct request_log *merge_files(const GPtrArray *files, enum record_kind kind)
{
    g_autoptr(GBytes) file = merge_parts(files, (struct cancel){0}, &(bool){0});
    g_autoptr(part_t) part = part_of_content(file);
    struct request_log *log = part_record(part, kind, NULL);

    assert_null(part->fault);
    return log;
}

static double number_at(const json_t *report, const char *list, size_t index, const char *key)
{
    const json_t *number =
        json_object_get(json_array_get(json_object_get(report, list), index), key);

    return number ? json_number_value(number) : -1;
}

static void merged_files_keep_counts_and_percentiles(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) files = parts_new();

    for (int window = 0; window < 30; window++) {
        struct request_log *log = request_log_new();

        for (int i = 0; i < 10; i++)
            add_request(log, "Posts#index", 1, 20, 4.9);
        add_request(log, "Posts#index", 1, 2000, 1);
        add_request(log, "Feed#show", 1, 5, window == 7 ? -1 : 1);
        add_file(files, log);
    }

    g_autoptr(request_log_t) merged = merge_files(files, RECORD_REQUESTS);
    json_t *report = request_report_json(merged);

    assert_int_equal(merged->duration_ms, 30 * WINDOW_MS);
    assert_int_equal(number_at(report, "endpoints", 0, "count"), 1500);
    assert_true(fabs(number_at(report, "endpoints", 0, "p50_seconds") / 0.02 - 1) < 0.022);
    assert_true(fabs(number_at(report, "endpoints", 0, "p99_seconds") / 2 - 1) < 0.022);
    assert_true(number_at(report, "endpoints", 0, "cpu_seconds") == 1.5);
    assert_true(number_at(report, "endpoints", 0, "waits_per_request") == 3);
    // One window could not count them all.
    assert_true(number_at(report, "endpoints", 1, "count") < 0);
    assert_true(number_at(report, "endpoints", 1, "max_seconds") == 0.005);
    assert_int_equal(json_array_size(json_object_get(report, "slowest")), 30);

    g_autoptr(GBytes) bytes = request_report_text(report);
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    assert_non_null(strstr(text, "Z or earlier  pid 1"));
    assert_non_null(strstr(text, "running 1.00 s, blocked 1.00 s"));
    assert_non_null(strstr(text, "1.00 s in 3 waits for 10.0.0.5:5432 at post.rb:12"));
    json_decref(report);
}

static void a_rarely_slow_endpoint_outlasts_those_that_always_are(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) files = parts_new();

    for (int window = 0; window < 3; window++) {
        struct request_log *log = request_log_new();

        for (int i = 0; i < 500; i++)
            add_request(log, (const char *[]){"A#a", "B#b", "C#c", "D#d"}[i % 4], 1, 1000 + i, 1);
        if (window == 1)
            add_request(log, "Rare#show", 1, 120, 1);
        add_file(files, log);
    }

    g_autoptr(request_log_t) listed = merge_files(files, RECORD_REQUESTS);
    g_autoptr(request_log_t) profiled = merge_files(files, RECORD_SLOW_PROFILES);

    assert_int_equal(listed->slow->len, REQUEST_LOG_SLOW);
    assert_int_equal(profiled->slow->len, REQUEST_LOG_SLOW);
    for (guint i = 0; i < REQUEST_LOG_SLOW; i++)
        assert_int_equal(((struct kept_request *)listed->slow->pdata[i])->request->id,
                         ((struct kept_request *)profiled->slow->pdata[i])->request->id);

    const struct slow_request *rare =
        ((struct kept_request *)profiled->slow->pdata[REQUEST_LOG_SLOW - 1])->request;
    const struct profile_event *events =
        (const struct profile_event *)profile_timeline(rare->profile)->data;
    const struct profile_row *wait = profile_row(rare->profile, events[1].row);

    assert_string_equal(labels_find(rare->labels, "endpoint"), "Rare#show");
    assert_int_equal(profile_timeline(rare->profile)->len, 3);
    assert_int_equal(events[1].time_ns, 30 * NS_PER_MS);
    assert_int_equal(events[2].time_ns, 90 * NS_PER_MS);
    assert_string_equal(labels_find(wait->labels, "state"), "blocked");
    assert_string_equal(
        stack_tree_nodes(profile_stacks(rare->profile))[wait->stack].frame->function->name,
        "query");
    assert_int_equal(stack_tree_nodes(profile_stacks(rare->profile))[wait->stack].depth, 2);
}

static void many_processes_lose_their_labels_but_no_count(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) files = parts_new();
    struct request_log *log = request_log_new();

    for (int pid = 1; pid <= 3000; pid++)
        add_request(log, "Posts#index", pid, 20, 1);
    add_file(files, log);

    g_autoptr(request_log_t) merged = merge_files(files, RECORD_REQUESTS);
    json_t *report = request_report_json(merged);

    assert_true(merged->lacks_processes);
    assert_int_equal(number_at(report, "endpoints", 0, "count"), 3000);
    json_decref(report);
}

static int64_t requests_after_reading(const int64_t *counts, size_t size,
                                      const struct label_filter *filter)
{
    g_autoptr(profile_t) sum = NULL;

    for (size_t i = 0; i < size; i++) {
        g_autoptr(profile_t) profile = new_profile();

        add_stack(profile, "a", 1, "1");
        profile_add_extent(profile, EXTENT_REQUESTS, counts[i], false);

        g_autoptr(GBytes) file =
            format_encode(format_default(), profile, false, &(struct format_options){0});
        assert_true(pprof_read(file, &(struct pprof_reading){.filter = filter}, &sum, NULL));
    }
    assert_int_equal(profile_comments(sum)->len, 0);
    return profile_extent(sum, EXTENT_REQUESTS, false);
}

static void files_carry_their_counts_only_while_those_stay_true(G_GNUC_UNUSED void **state)
{
    g_autoptr(label_filter_t) filter = label_filter_new();

    label_filter_add(filter, "pid", "1");
    assert_int_equal(requests_after_reading((int64_t[]){400, 12}, 2, NULL), 412);
    assert_int_equal(requests_after_reading((int64_t[]){400, 0, 12}, 3, NULL), 0);
    assert_int_equal(requests_after_reading((int64_t[]){400}, 1, filter), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merged_files_keep_counts_and_percentiles),
        cmocka_unit_test(a_rarely_slow_endpoint_outlasts_those_that_always_are),
        cmocka_unit_test(many_processes_lose_their_labels_but_no_count),
        cmocka_unit_test(files_carry_their_counts_only_while_those_stay_true),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
