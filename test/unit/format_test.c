#include <stdio.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/clock.h"
#include "format/encoders.h"
#include "format/gunzip.h"
#include "format/gzip.h"
#include "format/table.h"
#include "profile.pb-c.h"
#include "samples.h"
#include "unit.h"

static void free_decoded(Pprof__Profile *decoded)
{
    pprof__profile__free_unpacked(decoded, NULL);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pprof__Profile, free_decoded)

static Pprof__Profile *decode(GBytes *gzipped)
{
    g_autoptr(GByteArray) plain = g_byte_array_new();
    z_stream stream = {
        .next_in = g_bytes_get_data(gzipped, NULL),
        .avail_in = (uInt)g_bytes_get_size(gzipped),
    };
    uint8_t chunk[4096];
    int status = inflateInit2(&stream, MAX_WBITS + 16);

    while (status == Z_OK) {
        stream.next_out = chunk;
        stream.avail_out = sizeof(chunk);
        status = inflate(&stream, Z_NO_FLUSH);
        g_byte_array_append(plain, chunk, sizeof(chunk) - stream.avail_out);
    }
    inflateEnd(&stream);
    assert_int_equal(status, Z_STREAM_END);
    return pprof__profile__unpack(NULL, plain->len, plain->data);
}

static Pprof__Profile *round_trip(const struct profile *profile, enum audience audience)
{
    g_autoptr(GBytes) encoded =
        pprof_encode(profile, &(struct format_options){.audience = audience});

    return decode(encoded);
}

static void free_sample(Pprof__Sample *sample)
{
    pprof__sample__free_unpacked(sample, NULL);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pprof__Sample, free_sample)

static Pprof__Sample *sample_at(const Pprof__Profile *decoded, size_t index)
{
    return pprof__sample__unpack(NULL, decoded->sample[index].len, decoded->sample[index].data);
}

static const char *frame_name(const Pprof__Profile *decoded, size_t index, size_t frame)
{
    g_autoptr(Pprof__Sample) sample = sample_at(decoded, index);
    const Pprof__Location *location = decoded->location[sample->location_id[frame] - 1];

    return decoded->string_table[decoded->function[location->line[0]->function_id - 1]->name];
}

static void an_empty_pprof_is_whole(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    profile_set_window(profile, 1700000000000000000, 0);
    profile_add_comment(profile, "%d lost", 3);

    g_autoptr(Pprof__Profile) decoded = round_trip(profile, AUDIENCE_SCRAPER);
    char **strings = decoded->string_table;
    assert_int_equal(decoded->n_sample, 0);
    assert_string_equal(strings[0], "");
    assert_int_equal(decoded->n_sample_type, 2);
    assert_string_equal(strings[decoded->sample_type[0]->type], "samples");
    assert_string_equal(strings[decoded->sample_type[1]->unit], "nanoseconds");
    assert_string_equal(strings[decoded->period_type->type], "cpu");
    assert_int_equal(decoded->period, TEST_PERIOD);
    assert_int_equal(decoded->time_nanos, profile_header(profile)->time_ns);
    assert_true(decoded->duration_nanos > 0);
    assert_string_equal(strings[decoded->comment[0]], "3 lost");
}

static void pprof_holds_stacks_values_and_labels(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "Integer#<=>|<main>", 7, "41");
    add_stack(profile, "Integer#<=>|<main>", 7, "41");
    add_stack(profile, "<main>", 9, "42");

    g_autoptr(Pprof__Profile) decoded = round_trip(profile, AUDIENCE_PEOPLE);
    g_autoptr(Pprof__Sample) sample = sample_at(decoded, 0);
    g_autoptr(Pprof__Sample) second = sample_at(decoded, 1);
    assert_int_equal(decoded->n_sample, 2);
    assert_string_equal(frame_name(decoded, 0, 0), "Integer#<=>");
    assert_string_equal(frame_name(decoded, 0, 1), "<main>");
    assert_int_equal(decoded->location[second->location_id[0] - 1]->line[0]->line, 9);
    assert_int_equal(sample->value[0], 2);
    assert_int_equal(sample->value[1], 2 * TEST_PERIOD);
    assert_string_equal(decoded->string_table[sample->label[0]->key], "pid");
    assert_string_equal(decoded->string_table[sample->label[0]->str], "41");

    assert_int_equal(decoded->n_function, 2);
    for (size_t i = 0; i < decoded->n_function; i++) {
        assert_int_equal(decoded->function[i]->id, i + 1);
        assert_string_equal(decoded->string_table[decoded->function[i]->filename], "app.rb");
    }
    assert_int_equal(decoded->n_location, 3);
    for (size_t i = 0; i < decoded->n_location; i++) {
        assert_int_equal(decoded->location[i]->id, i + 1);
        assert_int_equal(decoded->location[i]->mapping_id, decoded->mapping[0]->id);
    }
    assert_true(decoded->mapping[0]->has_functions && decoded->mapping[0]->has_filenames &&
                decoded->mapping[0]->has_line_numbers);
}

static void names_that_pprof_cuts_are_guarded_for_people_only(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"A::B::C#baz", "::A::B::C#baz"},
        {"A::B::C::D.baz", "::A::B::C::D.baz"},
        {"app/views/show.html.erb", "::app/views/show.html.erb"},
        {"A::B#baz", "A::B#baz"},
        {"block in A::B::C#baz", "block in A::B::C#baz"},
        {"Integer#/", "Integer#/"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(profile_t) profile = new_profile();
        add_stack(profile, cases[i][0], 1, "1");

        g_autoptr(Pprof__Profile) for_scraper = round_trip(profile, AUDIENCE_SCRAPER);
        g_autoptr(Pprof__Profile) for_people = round_trip(profile, AUDIENCE_PEOPLE);
        assert_string_equal(frame_name(for_scraper, 0, 0), cases[i][0]);
        assert_string_equal(frame_name(for_people, 0, 0), cases[i][1]);
    }
}

// Stacks of 100 frames: a shared root of 88, then 12 that differ.
static struct profile *new_large_profile(size_t stacks)
{
    enum {
        POOL = 2000,
        DEPTH = 100,
        OWN = 12
    };
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", "1"}, 1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct profile *profile = new_profile();
    const struct frame *frames[POOL];
    const struct frame *pool[POOL];

    for (int i = 0; i < POOL; i++) {
        g_autofree char *name = g_strdup_printf("App::Models::Record#method_%d", i);
        frames[i] = pool[i] = new_frame(name, i);
    }
    for (size_t i = 0; i < stacks; i++) {
        for (int j = 0; j < OWN; j++)
            frames[j] = pool[g_rand_int_range(random, 0, POOL)];
        add_frames(profile, frames, DEPTH, labels);
    }
    for (int i = 0; i < POOL; i++)
        frame_unref(pool[i]);
    return profile;
}

// The limit leaves room for the sanitizers; anything quadratic would take minutes.
static void pprof_encodes_many_stacks_quickly(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_large_profile(100000);
    const int64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(GBytes) encoded =
        pprof_encode(profile, &(struct format_options){.audience = AUDIENCE_PEOPLE});
    const int64_t cpu_ms = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / NS_PER_MS;
    g_autoptr(Pprof__Profile) decoded = decode(encoded);

    printf("100,000 stacks encoded in %d ms\n", (int)cpu_ms);
    assert_int_equal(decoded->n_sample, 100000);
    assert_in_range(cpu_ms, 0, 5000);
}

static void assert_collapsed(const struct profile *profile, const char *expected)
{
    g_autoptr(GBytes) encoded =
        format_encode(format_find("collapsed", NULL), profile, false,
                      &(struct format_options){.audience = AUDIENCE_PEOPLE});
    g_autofree char *text = g_strndup(g_bytes_get_data(encoded, NULL), g_bytes_get_size(encoded));

    assert_string_equal(text, expected);
}

static void collapsed_merges_lines_and_labels(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    assert_collapsed(profile, "");
    add_stack(profile, "A::B::C#baz|<main>", 1, "1");
    add_stack(profile, "A::B::C#baz|<main>", 2, "2");
    add_stack(profile, "<main>", 1, "1");
    assert_collapsed(profile, "<main> 1\n<main>;A::B::C#baz 2\n");
}

static void collapsed_replaces_its_own_syntax(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "step 12|a;b\r\nc\033[0m|block (2 levels) in x", 1, "1");
    assert_collapsed(profile, "block (2 levels) in x;a:b  c\\x1b[0m;step_12 1\n");
}

static struct profile *profile_of(enum profile_kind kind)
{
    struct profile *profile =
        profile_new(&(struct profile_header){.type = &profile_types[kind], .period = 1});
    g_autoptr(const_labels) labels = labels_get(NULL, 0);
    const struct {
        const char *name;
        int64_t count;
        int64_t weight;
    } events[] = {{"a", 7, 1400}, {"a", 0, 1400}, {"b", 0, 20}};

    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        const struct frame *frame = new_frame(events[i].name, (int32_t)i);
        profile_add(profile, &(struct sample){.count = events[i].count,
                                              .weight = events[i].weight,
                                              .labels = labels,
                                              .depth = 1,
                                              .frames = &frame});
        frame_unref(frame);
    }
    return profile;
}

static void each_type_has_its_own_values(G_GNUC_UNUSED void **state)
{
    const struct {
        enum profile_kind kind;
        size_t value_count;
        const char *period_type;
        const char *collapsed;
    } cases[] = {
        {PROFILE_GC, 2, "pauses", "a 3\nb 1\n"},
        {PROFILE_REQUIRE, 2, "loads", "a 3\nb 1\n"},
        {PROFILE_ALLOC, 1, "alloc_objects", "a 7\n"},
        {PROFILE_CPU, 2, "cpu", "a 7\n"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(profile_t) profile = profile_of(cases[i].kind);
        g_autoptr(Pprof__Profile) decoded = round_trip(profile, AUDIENCE_PEOPLE);
        g_autoptr(GBytes) text =
            format_encode(format_find("collapsed", NULL), profile, false,
                          &(struct format_options){.audience = AUDIENCE_PEOPLE});
        g_autoptr(Pprof__Sample) first = sample_at(decoded, 0);

        assert_int_equal(decoded->n_sample, 3);
        assert_int_equal(decoded->n_sample_type, cases[i].value_count);
        assert_int_equal(first->n_value, cases[i].value_count);
        assert_string_equal(decoded->string_table[decoded->period_type->type],
                            cases[i].period_type);
        assert_int_equal(g_bytes_get_size(text), strlen(cases[i].collapsed));
        assert_memory_equal(g_bytes_get_data(text, NULL), cases[i].collapsed,
                            g_bytes_get_size(text));
    }
}

static void formats_are_found_by_name_and_extension(G_GNUC_UNUSED void **state)
{
    g_autoptr(GError) name_error = NULL;
    g_autoptr(GError) path_error = NULL;

    assert_string_equal(format_find("Collapsed", NULL)->name, "collapsed");
    assert_string_equal(format_for_path("a.txt.pb.gz", format_default(), NULL)->name, "pprof");
    assert_string_equal(format_for_path("a.FOLDED", format_default(), NULL)->name, "collapsed");
    assert_string_equal(format_for_path("./v1.2/out", format_default(), NULL)->name, "pprof");
    assert_null(format_find("png", &name_error));
    assert_contains(name_error->message, "pprof, collapsed");
    assert_null(format_for_path("a.png", format_default(), &path_error));
    assert_contains(path_error->message, ".collapsed");
}

// History files of version 1 have this header.
static void a_gzip_note_is_found_once_its_header_is_whole(G_GNUC_UNUSED void **state)
{
    static const char header[] = "\x1f\x8b\x08\x04\0\0\0\0\x04\x03\x06\0RL\x02\0{}";
    const size_t header_size = sizeof(header) - 1;
    g_autoptr(GBytes) note = g_bytes_new_static("{}", 2);
    g_autoptr(GBytes) plain = gzip_finish(gzip_new());

    assert_null(gunzip_note(plain));
    for (size_t size = 0; size <= header_size; size++) {
        g_autoptr(GBytes) start = g_bytes_new_static(header, size);
        g_autoptr(GBytes) found = gunzip_note(start);
        assert_true(size < header_size ? !found : found && g_bytes_equal(found, note));
    }
}

static void assert_jit_column(const char *const rows[][2], size_t count, const char *expected)
{
    g_autoptr(profile_t) profile = new_profile();
    const struct frame *frame = new_frame("hot", 1);

    for (size_t i = 0; i < count; i++) {
        g_autoptr(const_labels) labels =
            labels_get((struct label[]){{"jit", rows[i][0]}, {"mode", rows[i][1]}}, 2);
        add_frames(profile, &frame, 1, labels);
    }
    frame_unref(frame);

    g_autoptr(GBytes) bytes =
        format_encode(format_find("summary", NULL), profile, false, &(struct format_options){0});
    g_autofree char *text = g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    assert_contains(text, expected);
}

static void the_jit_column_tells_no_jit_from_not_compiled(void **state G_GNUC_UNUSED)
{
    static const char *const rows[][2] = {
        {NULL, "interpreter"}, {"none", "interpreter"}, {"yjit", "interpreter"}, {"yjit", "jit"}};

    assert_jit_column(rows, 1, "%    -  hot");
    assert_jit_column(rows, 2, "%    -  hot");
    assert_jit_column(rows + 1, 1, "%  off  hot");
    assert_jit_column(rows + 2, 1, "%   0%  hot");
    assert_jit_column(rows + 1, 3, "%  50%  hot");
}

static void a_wrapped_text_is_cut_between_characters(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) text = g_string_new("a");
    g_auto(sink_t) sink = sink_to_memory();

    for (int i = 0; i < 400; i++)
        g_string_append(text, "\xcc\x81"); // an accent, which has no width
    table_write_text(&(struct table){.sink = &sink, .columns = 40}, text->str);
    assert_true(g_utf8_validate(sink.text->str, -1, NULL));
    g_string_replace(sink.text, "\n", "", 0);
    assert_string_equal(sink.text->str, text->str);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_pprof_is_whole),
        cmocka_unit_test(pprof_holds_stacks_values_and_labels),
        cmocka_unit_test(names_that_pprof_cuts_are_guarded_for_people_only),
        cmocka_unit_test(pprof_encodes_many_stacks_quickly),
        cmocka_unit_test(a_gzip_note_is_found_once_its_header_is_whole),
        cmocka_unit_test(collapsed_merges_lines_and_labels),
        cmocka_unit_test(collapsed_replaces_its_own_syntax),
        cmocka_unit_test(each_type_has_its_own_values),
        cmocka_unit_test(the_jit_column_tells_no_jit_from_not_compiled),
        cmocka_unit_test(a_wrapped_text_is_cut_between_characters),
        cmocka_unit_test(formats_are_found_by_name_and_extension),
    };

    return cmocka_run_group_tests_name("format", tests, NULL, NULL);
}
