#include "format/coverage_json.h"

#include "base/json_reader.h"
#include "unit.h"

// As `jq --sort-keys` leaves it: the methods come before the times that they go by.
static const char SORTED[] =
    "{\r\n  \"full\": false,\n  \"methods\" : [\n"
    "    {\"file\": \"/app/a.rb\", \"line\": 2, \"name\": \"A#]\\\"}\", \"ran\": true},\n"
    "    {\"defined\": 170, \"file\": \"/app/a.rb\", \"line\": 7, \"name\": \"A#b\",\n"
    "     \"ran\": null, \"since\": 150}\n"
    "  ],\n  \"notes\": [],\n  \"since\": 100,\n  \"until\":200}\n";

static struct coverage *read_text(const char *text, GError **error)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));

    return coverage_json_read(bytes, UINT32_MAX, NULL, error);
}

static void members_may_come_in_any_order(G_GNUC_UNUSED void **state)
{
    g_autoptr(coverage_t) coverage = read_text(SORTED, NULL);

    assert_non_null(coverage);

    g_autoptr(GPtrArray) methods = coverage_list(coverage, true);
    assert_int_equal(methods->len, 2);

    const struct covered_method *first = methods->pdata[0];
    const struct covered_method *second = methods->pdata[1];
    assert_string_equal(first->name, "A#]\"}");
    assert_int_equal(first->since, 100);
    assert_int_equal(first->defined, 200);
    assert_int_equal(second->sign, SIGN_UNKNOWN);
    assert_int_equal(second->since, 150);
    assert_int_equal(second->defined, 170);
}

static void each_fault_is_named(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"", "not JSON: line 1"},
        {"{\"methods\": [],\n}", "not JSON: line 2"},
        {"{\"methods\": []}\n\n{}", "not JSON: line 3"},
        {"[]", "no list of methods"},
        {"{\"methods\": {}}", "no list of methods"},
        {"{\"methods\": [{\"name\": \"a\", \"file\": \"a\", \"line\": 1, \"ran\": true}, 5, {}]}",
         "method number 2 lacks"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(read_text(cases[i][0], &error));
        assert_contains(error->message, cases[i][1]);
    }
}

static void collect(const json_t *item, void *items)
{
    json_array_append_new(items, json_deep_copy(item));
}

static void assert_read_like_jansson(const GString *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new(text->str, text->len);
    json_auto_t *items = json_array();
    json_auto_t *ours = json_read_items(bytes, "methods", collect, items);
    json_auto_t *whole = json_loadb(text->str, text->len, 0, NULL);

    json_array_extend(json_object_get(ours, "methods"), items);
    if (json_is_object(whole) ? !json_equal(ours, whole) : ours != NULL)
        fail_msg("it differs on %s", text->str);
}

static void a_cut_or_changed_text_reads_as_it_does_whole(G_GNUC_UNUSED void **state)
{
    for (gssize at = 0; SORTED[at]; at++) {
        g_autoptr(GString) cut = g_string_new_len(SORTED, at);
        g_autoptr(GString) shorter = g_string_erase(g_string_new(SORTED), at, 1);

        assert_read_like_jansson(cut);
        assert_read_like_jansson(shorter);
        for (const char *mark = "{}[],:\" 1"; *mark; mark++) {
            g_autoptr(GString) longer = g_string_insert_c(g_string_new(SORTED), at, *mark);

            assert_read_like_jansson(longer);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_may_come_in_any_order),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(a_cut_or_changed_text_reads_as_it_does_whole),
    };

    return cmocka_run_group_tests_name("coverage_json", tests, NULL, NULL);
}
