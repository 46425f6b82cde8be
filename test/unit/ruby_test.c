#include "ruby/label.h"
#include "ruby/layout.h"
#include "unit.h"

static void assert_trimmed(const char *name, const char *file, const char *expected)
{
    g_autofree char *copy = g_strdup(name);

    ruby_label_trim_template(copy, file);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(templates_lose_their_suffix),
        cmocka_unit_test(other_methods_keep_their_names),
        cmocka_unit_test(each_version_gets_the_nearest_layout),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
