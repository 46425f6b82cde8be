#include <string.h>
#include <unistd.h>

#include "ruby/encoding.h"
#include "ruby/frame_name.h"
#include "ruby/layout.h"
#include "ruby/threads.h"
#include "unit.h"

static void assert_trimmed(const char *name, const char *file, const char *expected)
{
    g_autofree char *copy = g_strdup(name);

    frame_name_trim_template(copy, file);
    assert_string_equal(copy, expected);
}

static void templates_lose_their_suffix(void **state G_GNUC_UNUSED)
{
    assert_trimmed("_views_index_html_erb__123_40", "index.html.erb", "_views_index_html_erb");
    assert_trimmed("_views_index_html_erb___123_40", "index.html.erb", "_views_index_html_erb");
    assert_trimmed("_views__row_html_haml__9_1", "_row.html.haml", "_views__row_html_haml");
}

static void other_methods_keep_their_names(void **state G_GNUC_UNUSED)
{
    assert_trimmed("_reduce__1_2", "parser.rb", "_reduce__1_2");
    assert_trimmed("step__1_2", "a.erb", "step__1_2");
    assert_trimmed("_step_1_2", "a.erb", "_step_1_2");
    assert_trimmed("__1_2", "a.erb", "__1_2");
}

static void each_version_gets_the_nearest_layout(void **state G_GNUC_UNUSED)
{
    const struct ruby_version known = {3, 2, 9};
    const struct ruby_version skipped = {3, 5, 0};

    assert_null(ruby_layout_nearest(&(struct ruby_version){2, 6, 10}));
    assert_true(ruby_layout_is_exact(ruby_layout_nearest(&known), &known));
    assert_false(ruby_layout_is_exact(ruby_layout_nearest(&skipped), &skipped));
    assert_int_equal(ruby_layout_nearest(&skipped)->minor, 4);
    assert_true(ruby_layout_nearest(&(struct ruby_version){9, 0, 0})->major >= 4);
}

// The target is this process, whose fourth encoding has the given name.
static void assert_converted(const char *encoding, const char *bytes, const char *expected)
{
    const uint32_t index = 3;
    char name[32] = {0};
    struct ruby_vm vm = {.layout = ruby_layout_oldest(), .encodings_searched = true};
    const char *entry = name;

    g_strlcpy(name, encoding, sizeof(name));
    vm.encodings = (uintptr_t)&entry - (uint64_t)index * vm.layout->encoding_entry_size;

    g_autofree char *text = ruby_text_to_utf8(&(struct ruby){{.pid = getpid()}, &vm}, bytes,
                                              strlen(bytes), index, false);
    assert_string_equal(text, expected);
}

static void source_encodings_are_converted(void **state G_GNUC_UNUSED)
{
    assert_converted("KOI8-R", "\xc4\xc1", "да");
    assert_converted("GBK", "\xd6\xd0", "中");
    assert_converted("macRoman", "\x8e", "é");
}

static void a_target_cannot_choose_another_converter(void **state G_GNUC_UNUSED)
{
    g_autofree char *maps = NULL;

    assert_converted("IBM037", "\xc1\xc2", "\\xC1\\xC2");
    assert_converted("ISO-2022-CN-EXT", "a\xc3\xa9", "a\\xC3\\xA9");
    assert_true(g_file_get_contents("/proc/self/maps", &maps, NULL, NULL));
    assert_null(strstr(maps, "ISO-2022"));
}

static void lists_of_ractors_match_only_in_full(void **state G_GNUC_UNUSED)
{
    const struct ruby_ractor first = {.address = 8, .last_thread = 16, .thread_count = 1};
    g_autoptr(GArray) before = g_array_new(FALSE, TRUE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) now = g_array_new(FALSE, TRUE, sizeof(struct ruby_ractor));

    g_array_append_val(before, first);
    g_array_append_val(now, first);
    assert_true(ruby_ractors_match(before, now));
    g_array_set_size(before, 2);
    assert_false(ruby_ractors_match(before, now));
    assert_false(ruby_ractors_match(now, before));
    g_array_set_size(now, 2);
    g_array_index(now, struct ruby_ractor, 1).thread_count++;
    assert_false(ruby_ractors_match(before, now));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_of_ractors_match_only_in_full),
        cmocka_unit_test(templates_lose_their_suffix),
        cmocka_unit_test(other_methods_keep_their_names),
        cmocka_unit_test(each_version_gets_the_nearest_layout),
        cmocka_unit_test(source_encodings_are_converted),
        cmocka_unit_test(a_target_cannot_choose_another_converter),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
