// Sums of history under the least --max-memory, so that small inputs meet the limits.
#include <math.h>

#include "base/clock.h"
#include "base/memory_budget.h"
#include "samples.h"
#include "store/merge.h"
#include "store/reading.h"
#include "store/tally.h"
#include "unit.h"

#define BUDGET MEMORY_BUDGET_MINIMUM
#define DEPTH  12

struct load {
    const char *release;
    unsigned processes;
    unsigned threads;
    unsigned stacks; // the nth has weight `heaviest / n`, and at least 1, in each thread
    unsigned heaviest;
};

static int64_t count_of(const struct load *load, unsigned stack)
{
    return MAX(load->heaviest / (stack + 1), 1);
}

// No two stacks are alike. The root's callee is "even" or "odd".
static void add_load_stack(struct profile *profile, const struct load *load, unsigned stack,
                           const GPtrArray *sets)
{
    const struct frame *frames[DEPTH];
    const struct function *function = function_get("inner", load->release, 1);

    for (unsigned i = 0; i < DEPTH - 2; i++)
        frames[i] = frame_get(
            function, (int32_t)((stack + i) % 200 + (i == DEPTH - 3 ? stack / 200 * 200 : 0)));
    frames[DEPTH - 2] = new_frame(stack % 2 ? "odd" : "even", 1);
    frames[DEPTH - 1] = new_frame("root", 1);
    for (guint i = 0; i < sets->len; i++)
        profile_add(profile, &(struct sample){.count = count_of(load, stack),
                                              .weight = count_of(load, stack) * TEST_PERIOD,
                                              .labels = sets->pdata[i],
                                              .depth = DEPTH,
                                              .frames = frames});
    for (unsigned i = 0; i < DEPTH; i++)
        frame_unref(frames[i]);
    function_unref(function);
}

static struct profile *make_profile(const struct load *load)
{
    struct profile *profile = new_profile();
    g_autoptr(GPtrArray) sets = g_ptr_array_new_with_free_func((GDestroyNotify)labels_unref);

    for (unsigned i = 0; i < load->processes * load->threads; i++) {
        g_autofree char *pid = g_strdup_printf("%u", i / load->threads);
        g_autofree char *thread = g_strdup_printf("t%u", i % load->threads);
        const struct label items[] = {{"pid", pid}, {"thread", thread}, {"service", load->release}};

        g_ptr_array_add(sets, (void *)labels_get(items, G_N_ELEMENTS(items)));
    }
    for (unsigned stack = 0; stack < load->stacks; stack++)
        add_load_stack(profile, load, stack, sets);
    profile_set_window(profile, NS_PER_SECOND, 10 * NS_PER_SECOND);
    return profile;
}

static GBytes *make_file(const struct load *load, bool *is_whole)
{
    g_autoptr(profile_t) profile = make_profile(load);
    g_autoptr(GPtrArray) parts = parts_new();

    g_ptr_array_add(parts, part_of_profile(profile));
    return merge_parts(parts, (struct cancel){0}, is_whole);
}

static void add_file(GPtrArray *parts, GBytes *file, bool is_base)
{
    struct part *part = part_of_content(file);

    assert_null(part->fault);
    part->is_base = is_base;
    part->segment = segment_of_window(&part->header);
    g_ptr_array_add(parts, part);
}

static void add_load(GPtrArray *parts, const struct load *load, bool is_base)
{
    g_autoptr(GBytes) file = make_file(load, &(bool){0});

    add_file(parts, file, is_base);
}

static struct profile *read_parts(const GPtrArray *parts, const char *key, const char *value)
{
    g_autoptr(label_filter_t) filter = label_filter_new();

    if (key)
        label_filter_add(filter, key, value);

    struct profile *profile = reading_make(
        parts, &(struct reading){.type = &profile_types[PROFILE_CPU], .filter = filter}, NULL);
    assert_non_null(profile);
    return profile;
}

// With their signs. NULL is any.
static int64_t count_through(const struct profile *profile, const char *name, const char *service)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    int64_t count = 0;

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);
        uint32_t id = row->stack;

        while (name && id != STACK_EMPTY && !g_str_equal(nodes[id].frame->function->name, name))
            id = nodes[id].parent;
        if (id != STACK_EMPTY &&
            (!service || g_strcmp0(labels_find(row->labels, "service"), service) == 0))
            count += row->count;
    }
    return count;
}

static int64_t thread_total(const struct load *load, unsigned step)
{
    int64_t count = 0;

    for (unsigned stack = 0; stack < load->stacks; stack += step)
        count += count_of(load, stack);
    return count;
}

static bool mentions(const struct profile *profile, const char *text)
{
    for (guint i = 0; i < profile_comments(profile)->len; i++) {
        if (strstr(profile_comments(profile)->pdata[i], text))
            return true;
    }
    return false;
}

static void a_small_file_keeps_every_detail(G_GNUC_UNUSED void **state)
{
    const struct function *functions[] = {function_get_at_zero("zero", "(eval)"),
                                          function_get("none", "", 0),
                                          function_get("below", "(eval)", -2)};
    const struct frame *frames[] = {frame_get(functions[0], 0), frame_get(functions[1], 0),
                                    frame_get(functions[2], -1)};
    g_autoptr(const_labels) labels = labels_get(&(struct label){"thread", "é\n"}, 1);
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(GPtrArray) parts = parts_new();
    const struct sample sample = {.count = 3,
                                  .weight = 17,
                                  .labels = labels,
                                  .depth = 3,
                                  .frames = frames,
                                  .is_estimate = true,
                                  .observations = 2};
    bool is_whole = false;

    profile_add(profile, &sample);
    profile_add_comment(profile, "a note");
    g_ptr_array_add(parts, part_of_profile(profile));

    g_autoptr(GBytes) file = merge_parts(parts, (struct cancel){0}, &is_whole);
    g_autoptr(profile_t) read = reading_of_file(file, &(struct reading){0}, NULL);
    const struct profile_row *row = profile_row(read, 0);
    assert_true(is_whole && row->is_estimate && mentions(read, "a note"));
    assert_true(row->count == 3 && row->weight == 17 && row->observations == 2 &&
                row->labels == labels);
    assert_true(stack_tree_matches(profile_stacks(read), row->stack, frames, 3));
    assert_memory_equal(profile_header(read), profile_header(profile),
                        sizeof(struct profile_header));
    for (size_t size = 0; size < g_bytes_get_size(file); size++) {
        g_autoptr(GBytes) cut = g_bytes_new_from_bytes(file, 0, size);
        g_autoptr(GError) error = NULL;

        assert_null(reading_of_file(cut, &(struct reading){0}, &error));
        assert_string_equal(error->message, "it is cut short");
    }
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        frame_unref(frames[i]);
        function_unref(functions[i]);
    }
}

static void labels_go_before_stacks_and_filters_still_work(G_GNUC_UNUSED void **state)
{
    const struct load load = {"web", 10, 3, 4000, 500};
    bool is_whole = false;
    g_autoptr(GBytes) file = make_file(&load, &is_whole);
    g_autoptr(GPtrArray) parts = parts_new();

    add_file(parts, file, false);
    g_autoptr(profile_t) all = read_parts(parts, NULL, NULL);
    g_autoptr(profile_t) one = read_parts(parts, "thread", "t1");
    assert_true(is_whole && mentions(all, "without the labels thread, pid and process"));
    assert_int_equal(profile_row_count(all), load.stacks);
    assert_int_equal(count_through(all, "even", "web"), 30 * thread_total(&load, 2));
    assert_int_equal(count_through(one, "even", "web"), 10 * thread_total(&load, 2));
    assert_int_equal(profile_comments(one)->len, 0);
}

static void a_thinned_detail_keeps_totals_and_shares(G_GNUC_UNUSED void **state)
{
    const struct load load = {"web", 40, 2, 4000, 30};
    const int64_t total = 2 * thread_total(&load, 1);
    bool is_whole = true;
    g_autoptr(GBytes) file = make_file(&load, &is_whole);
    g_autoptr(GPtrArray) parts = parts_new();
    int64_t even = 0;
    int64_t draws = 0;

    add_file(parts, file, false);
    for (unsigned pid = 0; pid < load.processes; pid++) {
        g_autofree char *text = g_strdup_printf("%u", pid);
        g_autoptr(profile_t) one = read_parts(parts, "pid", text);

        assert_int_equal(profile_total_count(one), total);
        assert_true(mentions(one, "thinned"));
        even += count_through(one, "even", NULL);
        draws += (int64_t)profile_row_count(one);
    }

    g_autoptr(profile_t) all = read_parts(parts, NULL, NULL);
    assert_false(is_whole || mentions(all, "thinned"));
    assert_int_equal(count_through(all, "even", NULL), 80 * thread_total(&load, 2));
    // Six deviations of so many independent draws.
    assert_true(fabs((double)(even - 80 * thread_total(&load, 2))) / (double)(40 * total) <
                3 / sqrt((double)draws));
}

// Of half of the stacks, by their leaves' lines, which neighbours do not share.
static int64_t count_half(const struct profile *profile, const char *service, bool of_base,
                          int64_t *draws)
{
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(profile));
    int64_t count = 0;

    *draws = 0;
    for (size_t i = 0; i < profile_row_count(profile); i++) {
        const struct profile_row *row = profile_row(profile, i);

        if (profile_row_is_base(row) != of_base ||
            !g_str_equal(labels_find(row->labels, "service"), service))
            continue;
        count += nodes[row->stack].frame->line / 2 % 2 ? 0 : llabs(row->count);
        ++*draws;
    }
    return count;
}

static void no_release_and_no_side_pays_for_the_others(G_GNUC_UNUSED void **state)
{
    static const char *const releases[] = {"first", "second", "third", "fourth"};
    struct load load = {NULL, 1, 1, 20000, 1};
    g_autoptr(GPtrArray) parts = parts_new();

    for (size_t i = 0; i < 2 * G_N_ELEMENTS(releases); i++) {
        load.release = releases[i % G_N_ELEMENTS(releases)];
        add_load(parts, &load, i >= G_N_ELEMENTS(releases));
    }

    g_autoptr(profile_t) change = read_parts(parts, NULL, NULL);
    assert_true(mentions(change, "thinned"));
    assert_int_equal(profile_total_count(change), 4 * load.stacks);
    assert_int_equal(count_through(change, FRAME_TRUNCATED, NULL), 0);
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(releases); i++) {
        const char *release = releases[i / 2];
        int64_t draws = 0;
        const int64_t half = count_half(change, release, i % 2, &draws);

        assert_int_equal(count_through(change, NULL, release), 0);
        assert_true(draws > load.stacks / 10);
        assert_true(fabs((double)half / load.stacks - 0.5) < 3 / sqrt((double)draws));
    }
}

static void a_merge_keeps_heavy_stacks_exact(G_GNUC_UNUSED void **state)
{
    const struct load load = {"web", 1, 1, 40000, 100000};
    bool is_whole = true;
    g_autoptr(GBytes) file = make_file(&load, &is_whole);
    g_autoptr(profile_t) read = reading_of_file(file, &(struct reading){0}, NULL);
    unsigned heavy = 0;

    assert_true(!is_whole && mentions(read, "thinned"));
    assert_int_equal(profile_total_count(read), thread_total(&load, 1));
    for (size_t i = 0; i < profile_row_count(read); i++) {
        const struct profile_row *row = profile_row(read, i);

        heavy += row->count >= count_of(&load, 99) && !row->is_estimate &&
                 row->count == count_of(&load, load.heaviest / (unsigned)row->count - 1);
    }
    assert_int_equal(heavy, 100);
}

static void endless_processes_lose_their_labels_and_say_so(G_GNUC_UNUSED void **state)
{
    const struct load load = {"jobs", 2 * tally_default_limits().label_sets, 1, 2, 1};
    g_autoptr(GPtrArray) parts = parts_new();

    add_load(parts, &load, false);
    g_autoptr(profile_t) all = read_parts(parts, "service", "jobs");
    g_autoptr(profile_t) one = read_parts(parts, "pid", "7");
    assert_int_equal(profile_total_count(all), 2 * load.processes);
    assert_false(mentions(all, "filter misses"));
    assert_true(mentions(one, "filter misses"));
}

static bool always(G_GNUC_UNUSED const void *data)
{
    return true;
}

static void a_reading_ends_when_cancelled_or_out_of_room(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) parts = parts_new();
    g_autoptr(GError) cancelled = NULL;
    g_autoptr(GError) refused = NULL;
    g_auto(memory_claim_t) others = {0};
    struct reading reading = {.type = &profile_types[PROFILE_CPU]};

    add_load(parts, &(struct load){"web", 1, 1, 100, 1}, false);
    memory_claim_force(&others, BUDGET);
    assert_null(reading_make(parts, &reading, &refused));
    g_autoptr(GBytes) merged = merge_parts(parts, (struct cancel){0}, &(bool){0});
    reading.cancel.is_asked = always;
    assert_null(reading_make(parts, &reading, &cancelled));
    assert_true(merged && refused->code == ERROR_NO_ROOM && cancelled->code == ERROR_CANCELLED);
    assert_null(((const struct part *)parts->pdata[0])->fault);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_file_keeps_every_detail),
        cmocka_unit_test(labels_go_before_stacks_and_filters_still_work),
        cmocka_unit_test(a_thinned_detail_keeps_totals_and_shares),
        cmocka_unit_test(no_release_and_no_side_pays_for_the_others),
        cmocka_unit_test(a_merge_keeps_heavy_stacks_exact),
        cmocka_unit_test(endless_processes_lose_their_labels_and_say_so),
        cmocka_unit_test(a_reading_ends_when_cancelled_or_out_of_room),
    };

    memory_budget_set(BUDGET);
    return cmocka_run_group_tests_name("merge", tests, NULL, NULL);
}
