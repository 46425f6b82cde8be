// What estimated profiles say of themselves, and how they are rounded.
#include "cli/top/view.h"
#include "format/encoders.h"
#include "format/pprof_reader.h"
#include "profile/basis.h"
#include "samples.h"
#include "unit.h"

#define EXACT (-1)

static struct profile *new_of(enum profile_kind kind)
{
    return profile_new(&(struct profile_header){.type = &profile_types[kind], .period = 1});
}

static void add(struct profile *profile, const char *name, const char *pid, int64_t weight,
                int observations)
{
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", pid}, 1);
    const struct frame *frame = new_frame(name, 1);

    profile_add(profile, &(struct sample){.count = weight,
                                          .weight = weight,
                                          .labels = labels,
                                          .depth = 1,
                                          .frames = &frame,
                                          .is_estimate = observations != EXACT,
                                          .observations = (uint32_t)MAX(observations, 0)});
    frame_unref(frame);
}

// 1,234 samples, and 1,000,000 objects.
static struct profile *new_estimate(void)
{
    struct profile *profile = new_of(PROFILE_ALLOC);

    add(profile, "common", "1", 441000, 1000);
    add(profile, "common", "1", 441146, 133);
    add(profile, "rare", "2", 116077, 100);
    add(profile, "once", "2", 1777, 1);
    return profile;
}

static GBytes *encode(const struct profile *profile, const char *format, bool by_count)
{
    return format_encode(format_find(format, NULL), profile, by_count, &(struct format_options){0});
}

// Runs of spaces count as one.
static void assert_shows(const struct profile *profile, const char *format, const char *part)
{
    g_autoptr(GBytes) bytes = encode(profile, format, false);
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_autoptr(GRegex) spaces = g_regex_new(" +", 0, 0, NULL);
    g_autofree char *squeezed = g_regex_replace_literal(spaces, text, -1, 0, " ", 0, NULL);

    assert_contains(squeezed, part);
}

static void assert_basis(const struct profile *profile, const char *expected)
{
    g_autoptr(GPtrArray) lines = basis_and_comments(profile);

    g_ptr_array_add(lines, NULL);
    g_autofree char *joined = g_strjoinv("; ", (char **)lines->pdata);
    assert_string_equal(joined, expected);
}

static void read_into(struct profile **to, const struct profile *from,
                      const struct pprof_reading *reading)
{
    g_autoptr(GBytes) file = encode(from, "pprof", false);

    assert_true(pprof_read(file, reading, to, NULL));
}

static void every_output_for_people_names_the_samples(void **state G_GNUC_UNUSED)
{
    static const char *const formats[] = {"summary",    "summary-by-line", "summary-by-gem",
                                          "calltree",   "flamegraph",      "page",
                                          "speedscope", "firefox"};
    struct top_view view = {0};
    struct profile *profile = new_estimate();

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        assert_shows(profile, formats[i], ", estimated from 1,234 samples");

    g_autoptr(GBytes) file = encode(profile, "pprof", false);
    g_autoptr(pprof_message_t) message = pprof_message_open(file, (struct cancel){0}, NULL);
    assert_int_equal(pprof_message_profile(message)->n_comment, 1);
    assert_string_equal(pprof_message_text(message, pprof_message_profile(message)->comment[0]),
                        "estimated from 1,234 samples");

    top_view_add(&view, profile);
    top_view_add(&view, new_estimate());
    g_autofree char *screen = top_view_render(&view, 20, 0);
    assert_contains(screen, "estimated from 2,468 samples");
    top_view_clear(&view);
}

static void rows_have_the_digits_that_their_samples_support(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = new_estimate();
    g_autoptr(profile_t) pauses = new_of(PROFILE_GC);

    assert_shows(profile, "summary", " 880000 88% 880000 88% common");
    assert_shows(profile, "summary", " 120000 12% 120000 12% rare");
    assert_shows(profile, "calltree", " 2000 0.2% 2000 0.2% once");
    assert_shows(profile, "flamegraph", "\n120000 (12%)<");
    assert_shows(profile, "page", "\"error\":[26207,11608,1777]");
    assert_shows(profile, "collapsed", " 116077\n");

    add(pauses, "long", "1", 1234567890, 100);
    add(pauses, "short", "1", 34567890, 0);
    assert_shows(pauses, "summary", " 1.2 s 97% 1.2 s 97% long");
    assert_shows(pauses, "summary", " 30 ms 3% 30 ms 3% short");
}

static void exact_amounts_keep_their_digits(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = new_of(PROFILE_ALLOC);

    add(profile, "counted", "1", 116077, EXACT);
    add(profile, "mixed", "1", 54321, EXACT);
    assert_basis(profile, "");
    add(profile, "mixed", "1", 100, 4);
    assert_basis(profile, "partly estimated from 4 samples");
    assert_shows(profile, "summary", " 116077 68.1% 116077 68.1% counted");
    assert_shows(profile, "summary", " 54420 31.9% 54420 31.9% mixed");
}

static void files_keep_the_samples_through_merges_and_filters(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = new_estimate();
    g_autoptr(profile_t) merged = NULL;
    g_autoptr(profile_t) filtered = NULL;
    g_autoptr(label_filter_t) filter = label_filter_new();

    add(profile, "twice", "2", 1777, 1);
    add(profile, "unseen", "2", 5, 0);
    read_into(&merged, profile, &(struct pprof_reading){0});
    read_into(&merged, profile, &(struct pprof_reading){0});
    assert_basis(merged, "estimated from 2,470 samples");
    assert_int_equal(profile_total_count(merged), 2 * profile_total_count(profile));

    label_filter_add(filter, "pid", "2");
    read_into(&filtered, merged, &(struct pprof_reading){.filter = filter});
    assert_basis(filtered, "estimated from 204 samples");
    profile_drop_labels(filtered, (const char *const[]){"pid", NULL});
    assert_basis(filtered, "estimated from 204 samples");
}

static void a_comparison_has_the_errors_of_both_sides(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) base = new_estimate();
    g_autoptr(profile_t) profile = new_of(PROFILE_ALLOC);
    g_autoptr(profile_t) saved = NULL;

    add(profile, "rare", "1", 151234, 1000000);
    read_into(&profile, base, &(struct pprof_reading){.is_base = true});
    read_into(&saved, profile, &(struct pprof_reading){0});
    assert_basis(saved, "estimated from 1,000,000 samples; base: estimated from 1,234 samples");
    assert_shows(saved, "summary", "in the base, estimated from 1,234 samples");
    assert_shows(saved, "summary", " +40000 120000 151200 rare");
}

static void counts_from_a_timeline_take_each_sample_once(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = new_of(PROFILE_GC);

    profile_keep_timeline(profile);
    add(profile, "pause", "1", 10, 1);
    add(profile, "pause", "1", 10, 2);

    g_autoptr(profile_t) counts = profile_of_counts(profile);
    assert_basis(counts, "estimated from 3 samples");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_output_for_people_names_the_samples),
        cmocka_unit_test(rows_have_the_digits_that_their_samples_support),
        cmocka_unit_test(exact_amounts_keep_their_digits),
        cmocka_unit_test(files_keep_the_samples_through_merges_and_filters),
        cmocka_unit_test(a_comparison_has_the_errors_of_both_sides),
        cmocka_unit_test(counts_from_a_timeline_take_each_sample_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
