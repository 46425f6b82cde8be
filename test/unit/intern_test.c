#include "samples.h"
#include "unit.h"

static void equal_frames_are_one_pointer(G_GNUC_UNUSED void **state)
{
    const struct frame *frames[] = {new_frame("A#a", 3), new_frame("A#a", 3), new_frame("A#a", 4),
                                    new_frame("A#b", 3)};

    assert_ptr_equal(frames[0], frames[1]);
    assert_ptr_not_equal(frames[0], frames[2]);
    assert_ptr_equal(frames[0]->function, frames[2]->function);
    assert_ptr_not_equal(frames[0]->function, frames[3]->function);
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++)
        frame_unref(frames[i]);
}

static void bad_bytes_are_mended(G_GNUC_UNUSED void **state)
{
    const struct function *function = function_get("caf\xe9", "\xff.rb", 1);
    g_autoptr(const_labels) labels = labels_get(&(struct label){"thread", "a\xc3"}, 1);

    assert_string_equal(function->name, "caf\uFFFD");
    assert_string_equal(function->file, "\uFFFD.rb");
    assert_string_equal(labels_find(labels, "thread"), "a\uFFFD");
    function_unref(function);
}

static void label_sets_ignore_order_and_empty_values(G_GNUC_UNUSED void **state)
{
    const struct label unsorted[] = {{"thread", "t"}, {"a", ""}, {"pid", "1"}, {"b", NULL}};
    const struct label sorted[] = {{"pid", "1"}, {"thread", "t"}};
    g_autoptr(const_labels) first = labels_get(unsorted, G_N_ELEMENTS(unsorted));
    g_autoptr(const_labels) second = labels_get(sorted, G_N_ELEMENTS(sorted));

    assert_ptr_equal(first, second);
    assert_int_equal(first->count, 2);
    assert_string_equal(first->items[0].key, "pid");
    assert_null(labels_find(first, "a"));
}

static void labels_with_adds_replaces_and_removes(G_GNUC_UNUSED void **state)
{
    g_autoptr(const_labels) base = labels_get(&(struct label){"pid", "1"}, 1);
    g_autoptr(const_labels) added = labels_with(base, "thread", "a");
    g_autoptr(const_labels) replaced = labels_with(added, "thread", "b");
    g_autoptr(const_labels) removed = labels_with(replaced, "thread", NULL);

    assert_string_equal(labels_find(added, "thread"), "a");
    assert_string_equal(labels_find(replaced, "thread"), "b");
    assert_ptr_equal(removed, base);
}

// Each thread keeps dropping the last reference just as another looks the frame up.
static void *churn(G_GNUC_UNUSED void *data)
{
    bool is_intact = true;

    for (int i = 0; i < 50000; i++) {
        const struct frame *frame = new_frame("Contended#frame", 7);
        const struct frame *again = new_frame("Contended#frame", 7);
        is_intact &= frame == again && g_str_equal(frame->function->name, "Contended#frame");
        frame_unref(frame);
        frame_unref(again);
    }
    return GINT_TO_POINTER(is_intact);
}

static void threads_share_frames(G_GNUC_UNUSED void **state)
{
    GThread *threads[4];

    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new("churn", churn, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_non_null(g_thread_join(threads[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_frames_are_one_pointer),
        cmocka_unit_test(bad_bytes_are_mended),
        cmocka_unit_test(label_sets_ignore_order_and_empty_values),
        cmocka_unit_test(labels_with_adds_replaces_and_removes),
        cmocka_unit_test(threads_share_frames),
    };

    return cmocka_run_group_tests_name("intern", tests, NULL, NULL);
}
