// Figures through history's files, and the lines that are drawn from them.
#include "profile/figure_lines.h"
#include "samples.h"
#include "store/figure_record.h"
#include "store/merge.h"
#include "unit.h"

#define MIB     (INT64_C(1) << 20)
#define UNKNOWN (-1)

struct process {
    unsigned pid;
    int64_t resident;
    int64_t gc_ns;
    const char *title;
};

static struct figures *new_window(void)
{
    struct figures *window = figures_new();

    window->duration_ms = WINDOW_MS;
    return window;
}

static void add_process(struct figures *window, struct process process)
{
    g_autofree char *pid = g_strdup_printf("%u", process.pid);
    const struct label items[] = {{"pid", pid}, {"process", process.title}, {"service", "web"}};
    g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));
    struct figure_row row = {
        labels, WINDOW_MS, {[FIGURE_RESIDENT] = {process.resident, WINDOW_MS}}};

    if (process.gc_ns != UNKNOWN)
        row.values[FIGURE_GC_TIME] = (struct figure_value){process.gc_ns, WINDOW_MS};
    figures_add(window, &row);
}

// It takes the figures, which may be NULL as in a file of an earlier release.
static void add_file(GPtrArray *files, struct figures *figures)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(GPtrArray) parts = parts_new();
    struct part *part = part_of_profile(profile);
    void *records[RECORD_KIND_COUNT] = {[RECORD_FIGURES] = figures};

    part->records = records;
    g_ptr_array_add(parts, part);

    g_autoptr(GBytes) file = merge_parts(parts, (struct cancel){0}, &(bool){0});
    g_ptr_array_add(files, part_of_content(file));
    figures_free(figures);
}

static struct figures *merge_files(const GPtrArray *files)
{
    g_autoptr(GBytes) file = merge_parts(files, (struct cancel){0}, &(bool){0});
    g_autoptr(part_t) part = part_of_content(file);
    struct figures *figures = part_record(part, RECORD_FIGURES, NULL);

    assert_null(part->fault);
    return figures;
}

// UNKNOWN if it has no line.
static int64_t sum_of_service(const struct figures *figures, enum figure figure)
{
    struct figure_lines *lines = figure_lines_new(figure, NULL);

    figure_lines_add(lines, figures);

    g_autoptr(GPtrArray) services = figure_lines_of_services(lines).lines;
    const struct figure_line *line = services->len ? services->pdata[0] : NULL;
    const int64_t sum = line ? g_array_index(line->points, struct figure_point, 0).amount : UNKNOWN;
    figure_lines_free(lines);
    return sum;
}

static void a_merge_gives_means_and_totals_across_a_restart(G_GNUC_UNUSED void **state)
{
    static const struct process seen[] = {{1, 100 * MIB, UNKNOWN, "booting"},
                                          {1, 200 * MIB, 5, "idle"},
                                          {1, 600 * MIB, 7, "busy"},
                                          {2, 100 * MIB, 1, "booting"}};
    g_autoptr(GPtrArray) files = parts_new();

    add_file(files, NULL);
    assert_null(merge_files(files));
    for (size_t i = 0; i < G_N_ELEMENTS(seen); i++) {
        struct figures *window = new_window();

        add_process(window, seen[i]);
        add_file(files, window);
    }

    g_autoptr(figures_t) merged = merge_files(files);
    const struct figure_row *first = merged->rows->pdata[0];
    assert_int_equal(merged->duration_ms, 4 * WINDOW_MS);
    assert_int_equal(merged->rows->len, 2);
    assert_string_equal(labels_find(first->labels, "process"), "busy");
    assert_int_equal(first->values[FIGURE_RESIDENT].amount, 300 * MIB);
    assert_int_equal(first->values[FIGURE_GC_TIME].amount, 12);
    assert_int_equal(first->values[FIGURE_PRIVATE].known_ms, 0);
    assert_int_equal(sum_of_service(merged, FIGURE_RESIDENT), 250 * MIB);
    assert_int_equal(sum_of_service(merged, FIGURE_GC_TIME), 13);
}

static void a_process_for_every_job_is_pooled_and_still_counts(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) files = parts_new();

    for (unsigned i = 0; i < 30; i++) {
        struct figures *window = new_window();

        for (unsigned job = 0; job < 100; job++)
            add_process(window, (struct process){2 + 100 * i + job, MIB, 1, "job"});
        if (i >= 20)
            add_process(window, (struct process){1, 30 * MIB, 0, "master"});
        add_file(files, window);
    }

    g_autoptr(figures_t) merged = merge_files(files);
    assert_int_equal(merged->rows->len, FIGURE_RECORD_MAX_PROCESSES + 1);
    assert_true(g_hash_table_contains(merged->by_process, "1 web"));
    assert_int_equal(sum_of_service(merged, FIGURE_RESIDENT), 110 * MIB);
    assert_int_equal(sum_of_service(merged, FIGURE_GC_TIME), 3000);
}

static void a_sum_that_lacks_much_of_a_service_is_left_out(G_GNUC_UNUSED void **state)
{
    g_autoptr(figures_t) window = new_window();

    add_process(window, (struct process){1, 100 * MIB, 7, NULL});
    add_process(window, (struct process){2, MIB, UNKNOWN, NULL});
    assert_int_equal(sum_of_service(window, FIGURE_GC_TIME), 7);
    add_process(window, (struct process){3, 20 * MIB, UNKNOWN, NULL});
    assert_int_equal(sum_of_service(window, FIGURE_GC_TIME), UNKNOWN);
}

static void a_small_worker_that_grew_leads_among_thousands(G_GNUC_UNUSED void **state)
{
    struct figure_lines *lines = figure_lines_new(FIGURE_RESIDENT, NULL);

    for (unsigned i = 0; i < 100; i++) {
        g_autoptr(figures_t) window = new_window();

        for (unsigned job = 0; job < 200; job++)
            add_process(window, (struct process){10 + 200 * i + job, 500 * MIB, 0, NULL});
        if (i < 10)
            add_process(window, (struct process){1, (10 + i) * MIB, 0, NULL});
        add_process(window, (struct process){2, (i < 99 ? 1 : 2) * MIB, 0, NULL});
        figure_lines_add(lines, window);
    }

    const struct figure_choice choice = figure_lines_of_processes(lines);
    assert_int_equal(choice.count, 20002);
    assert_int_equal(choice.lines->len, FIGURE_LINES_SHOWN);
    for (guint i = 0; i < 2; i++) {
        const struct figure_line *line = choice.lines->pdata[i];

        assert_string_equal(labels_find(line->labels, "pid"), i ? "2" : "1");
        assert_int_equal(line->points->len, i ? 100 : 10);
    }
    assert_in_range(figure_lines_memory(lines), 1, 8 * MIB);
    g_ptr_array_unref(choice.lines);
    figure_lines_free(lines);
}

static void malformed_figures_are_refused(G_GNUC_UNUSED void **state)
{
    for (int fault = 0; fault <= 6; fault++) {
        g_autoptr(figures_t) window = new_window();
        g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);

        add_process(window, (struct process){1, MIB, 0, NULL});

        History__Figures *message = (History__Figures *)figure_record_type.encode(window, memory);
        message->duration_ms *= fault != 1;
        message->column[0]->n_row_amount -= fault == 2;
        message->column[0]->row_amount[0] = fault == 3 ? INT64_MAX : MIB;
        message->row_labels->label_value[0] += fault == 4 ? 100 : 0;
        message->row_labels->text[0] = (char *)(fault == 5 ? "\xff" : "pid");
        message->row_labels = fault == 6 ? NULL : message->row_labels;

        g_autoptr(figures_t) decoded = figure_record_type.decode(&message->base);
        assert_int_equal(decoded == NULL, fault != 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_merge_gives_means_and_totals_across_a_restart),
        cmocka_unit_test(a_process_for_every_job_is_pooled_and_still_counts),
        cmocka_unit_test(a_sum_that_lacks_much_of_a_service_is_left_out),
        cmocka_unit_test(a_small_worker_that_grew_leads_among_thousands),
        cmocka_unit_test(malformed_figures_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
