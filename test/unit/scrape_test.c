#include <math.h>

#include "format/encoders.h"
#include "push/scrape.h"
#include "pushed.h"
#include "samples.h"

#define DEPTH   150
#define SHARED  120 // frames at the root of every stack, as Rack's and Rails' are
#define METHODS 3000
#define HOT     "hot"

struct node {
    int samples;
    int pods;
    int endpoints;
};

static const struct frame *new_method(int number)
{
    g_autofree char *name = g_strdup_printf("ActiveRecord::Associations::Part%d#call", number);

    return new_frame(name, number);
}

// Hardly two samples have one stack. Every tenth ends in HOT.
static struct profile *make_profile(struct node node)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) methods = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    struct profile *profile = new_profile();
    const struct frame *frames[DEPTH];

    for (int i = 0; i <= METHODS; i++)
        g_ptr_array_add(methods, (void *)(i < METHODS ? new_method(i) : new_frame(HOT, 1)));
    for (int i = 0; i < node.samples; i++) {
        g_autofree char *pid = g_strdup_printf("%d", i % 200);
        g_autofree char *pod = g_strdup_printf("web-%d", i % node.pods);
        g_autofree char *endpoint =
            g_strdup_printf("C%d#show", g_rand_int_range(random, 0, node.endpoints));
        const struct label items[] = {
            {"pid", pid}, {"pod", pod}, {"endpoint", endpoint}, {"service", i % 3 ? "a" : "b"}};
        g_autoptr(const_labels) labels = labels_get(items, G_N_ELEMENTS(items));

        for (int at = 0; at < DEPTH; at++)
            frames[at] =
                methods->pdata[at < DEPTH - SHARED ? g_rand_int_range(random, 0, METHODS) : at];
        frames[0] = i % 10 ? frames[0] : methods->pdata[METHODS];
        add_frames(profile, frames, DEPTH, labels);
    }
    return profile;
}

static struct profile *scrape(const struct profile *profile)
{
    g_autoptr(profile_t) copy = new_profile();

    profile_merge(copy, profile, NULL, false);
    profile_add_comment(copy, "an earlier comment");
    scrape_fit(copy);

    g_autoptr(GBytes) file =
        pprof_encode(copy, &(struct format_options){.audience = AUDIENCE_SCRAPER});
    return read_within_limits(file);
}

static char *comments_of(const struct profile *profile)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < profile_comments(profile)->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)profile_comments(profile)->pdata[i]);
    return g_string_free(text, FALSE);
}

// The two have the same total for each set of labels, once `whole` has lost the `dropped` ones.
static void assert_same_totals(struct profile *whole, const struct profile *scraped,
                               const char *const *dropped)
{
    g_autoptr(GHashTable) sums = g_hash_table_new(NULL, NULL);
    const struct profile *const sides[] = {whole, scraped};

    profile_drop_labels(whole, dropped);
    for (size_t side = 0; side < G_N_ELEMENTS(sides); side++) {
        for (size_t i = 0; i < profile_row_count(sides[side]); i++) {
            const struct profile_row *row = profile_row(sides[side], i);
            const int sum = GPOINTER_TO_INT(g_hash_table_lookup(sums, row->labels));

            assert_int_equal(row->weight, row->count * TEST_PERIOD);
            g_hash_table_insert(sums, (void *)row->labels,
                                GINT_TO_POINTER(sum + (side ? -row->count : row->count)));
        }
    }

    g_autoptr(GList) differences = g_hash_table_get_values(sums);
    assert_in_range(g_hash_table_size(sums), 1, 2000);
    for (const GList *link = differences; link; link = link->next)
        assert_null(link->data);
}

static void a_small_profile_loses_only_its_pids(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) whole = make_profile((struct node){1000, 20, 300});
    g_autoptr(profile_t) scraped = scrape(whole);
    g_autofree char *comments = comments_of(scraped);

    assert_same_totals(whole, scraped, (const char *[]){"pid", NULL});
    assert_int_equal(profile_row_count(scraped), 1000);
    assert_string_equal(comments, "an earlier comment\n");
}

static void a_busy_node_keeps_whole_stacks_in_their_shares(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) whole = make_profile((struct node){30000, 20, 300});
    g_autoptr(profile_t) scraped = scrape(whole);
    g_autofree char *comments = comments_of(scraped);
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(scraped));
    double hot = 0, variance = 0;

    assert_same_totals(whole, scraped, (const char *[]){"pid", "pod", NULL});
    assert_contains(comments, "the label pod is left out");
    assert_contains(comments, "stand for all 30000");
    assert_contains(comments, "an earlier comment");
    assert_true(profile_row_count(scraped) > 3000);
    for (size_t i = 0; i < profile_row_count(scraped); i++) {
        const struct profile_row *row = profile_row(scraped, i);

        assert_int_equal(nodes[row->stack].depth, DEPTH);
        hot += g_str_equal(nodes[row->stack].frame->function->name, HOT) ? (double)row->count : 0;
        variance += (double)(row->count * row->count) * 0.1 * 0.9;
    }
    assert_true(fabs(hot - 3000) < 5 * sqrt(variance));
}

static void labels_stay_if_only_the_stacks_are_too_many(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) whole = make_profile((struct node){10000, 4, 50});
    g_autoptr(profile_t) scraped = scrape(whole);

    assert_same_totals(whole, scraped, (const char *[]){"pid", NULL});
}

static void endpoints_go_after_pods(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) whole = make_profile((struct node){4000, 20, 100000});
    g_autoptr(profile_t) scraped = scrape(whole);

    assert_same_totals(whole, scraped, (const char *[]){"pid", "pod", "endpoint", NULL});
}

static void a_heavy_stack_keeps_its_own_total(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) whole = new_profile();

    for (int32_t line = 1; line <= 40000; line++)
        add_stack(whole, "a", line % 2 ? line : 20000, "1");

    g_autoptr(profile_t) scraped = scrape(whole);
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(scraped));
    int64_t heavy = 0;

    for (size_t i = 0; i < profile_row_count(scraped); i++) {
        const struct profile_row *row = profile_row(scraped, i);
        heavy += nodes[row->stack].frame->line == 20000 ? row->count : 0;
    }
    assert_int_equal(heavy, 20000);
    assert_int_equal(profile_total_count(scraped), 40000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_profile_loses_only_its_pids),
        cmocka_unit_test(a_busy_node_keeps_whole_stacks_in_their_shares),
        cmocka_unit_test(labels_stay_if_only_the_stacks_are_too_many),
        cmocka_unit_test(endpoints_go_after_pods),
        cmocka_unit_test(a_heavy_stack_keeps_its_own_total),
    };

    return cmocka_run_group_tests_name("scrape", tests, NULL, NULL);
}
