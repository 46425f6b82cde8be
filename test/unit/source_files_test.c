#include "profile/ranking.h"
#include "samples.h"
#include "unit.h"

static void add_call(struct profile *profile, const char *name, const char *path, const char *pid,
                     bool is_base)
{
    g_autoptr(const_labels) labels = labels_get(&(struct label){"pid", pid}, 1);
    const struct function *function = function_get(name, path, 1);
    const struct frame *frame = frame_get(function, 2);

    (is_base ? profile_add_base : profile_add)(
        profile,
        &(struct sample){.count = 1, .weight = 1, .labels = labels, .depth = 1, .frames = &frame});
    frame_unref(frame);
    function_unref(function);
}

static guint count_rows(const char *name, const char *const *paths, const char *second_pid,
                        bool is_comparison)
{
    g_autoptr(profile_t) profile = new_profile();

    add_call(profile, name, paths[0], "1", is_comparison);
    add_call(profile, name, paths[1], second_pid, false);

    g_autoptr(ranker_t) ranker = ranker_new(profile, RANK_BY_METHOD);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    return ranking.ranks->len;
}

static void releases_are_one_file_unless_one_process_runs_both(G_GNUC_UNUSED void **state)
{
    static const char *const pairs[][2] = {
        {"/srv/releases/7/order.rb", "/srv/releases/8/order.rb"},
        {"/srv/20261228101500/app/order.rb", "/srv/20261229090000/app/order.rb"},
        {"/srv/shop-2026-12-28/order.rb", "/srv/shop-2027-01-02/order.rb"},
        {"/srv/shop-9fceb02/order.rb", "/srv/shop-d670460/order.rb"},
        {"/ruby/3.3.0/gems/rack-3.1.8/lib/rack.rb", "/ruby/3.4.0/gems/rack-3.2.0.rc1/lib/rack.rb"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        assert_int_equal(count_rows("<main>", pairs[i], "2", false), 1);
        assert_int_equal(count_rows("<main>", pairs[i], "1", false), 2);
    }
}

static void other_files_are_apart_whatever_their_names(G_GNUC_UNUSED void **state)
{
    static const char *const pairs[][2] = {
        {"/app/shop/tasks/run.rb", "/app/blog/tasks/run.rb"},
        {"/app/api/v1/tasks/run.rb", "/app/api/v2/tasks/run.rb"},
        {"/shop/releases/1/run.rb", "/blog/releases/1/run.rb"},
        {"/db/20261228101500_a.rb", "/db/20261229090000_a.rb"},
        {"/app/releases/edit.erb", "/app/releases/show.erb"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        assert_int_equal(count_rows("<main>", pairs[i], "2", false), 2);
        assert_int_equal(count_rows("Task#run", pairs[i], "2", false), 2);
    }
}

static void a_comparison_pairs_the_files_of_two_checkouts(G_GNUC_UNUSED void **state)
{
    static const char *const moved[] = {"/before/order.rb", "/after/order.rb"};
    static const char *const paths[] = {"/old/shop/tasks/run.rb", "/old/blog/tasks/run.rb",
                                        "/new/shop/tasks/run.rb", "/new/blog/tasks/run.rb"};
    g_autoptr(profile_t) profile = new_profile();

    assert_int_equal(count_rows("Order#save", moved, "2", true), 1);
    assert_int_equal(count_rows("<top (required)>", moved, "2", true), 2);
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        for (size_t j = 0; j <= i % 2; j++)
            add_call(profile, "<main>", paths[i], "1", i < 2);
    }

    g_autoptr(ranker_t) ranker = ranker_new(profile, RANK_BY_METHOD);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    assert_int_equal(ranking.ranks->len, 2);
    for (guint i = 0; i < ranking.ranks->len; i++) {
        const struct rank *rank = &g_array_index(ranking.ranks, struct rank, i);
        assert_int_equal(rank->self.now, rank->self.base);
    }
}

static void a_checkouts_top_files_move_with_the_rest(G_GNUC_UNUSED void **state)
{
    static const char *const script[] = {"/blue/bench.rb", "/green/bench.rb"};
    g_autoptr(profile_t) profile = new_profile();

    assert_int_equal(count_rows("block in <main>", script, "2", true), 1);
    add_call(profile, "<top (required)>", "/blue/boot.rb", "1", true);
    add_call(profile, "<top (required)>", "/green/boot.rb", "2", false);
    add_call(profile, "Cart#sum", "/blue/lib/cart.rb", "1", true);
    add_call(profile, "Cart#sum", "/green/lib/cart.rb", "2", false);

    g_autoptr(ranker_t) ranker = ranker_new(profile, RANK_BY_METHOD);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    assert_int_equal(ranking.ranks->len, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(releases_are_one_file_unless_one_process_runs_both),
        cmocka_unit_test(other_files_are_apart_whatever_their_names),
        cmocka_unit_test(a_comparison_pairs_the_files_of_two_checkouts),
        cmocka_unit_test(a_checkouts_top_files_move_with_the_rest),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
