// Comparisons of a made-up service, whose samples fall at random.
#include "profile/changes.h"

#include "base/clock.h"
#include "profile/fairness.h"
#include "samples.h"
#include "unit.h"

#define METHODS 300
#define TRIALS  200
#define ROOT    "Controller#show|Middleware#call|Server#run"

struct side {
    int requests;
    double added; // the part of a request's time that a new method adds
};

// A request takes one sample on average, and the methods' shares fall off as real ones do.
static struct profile *run_service(GRand *random, struct side side)
{
    struct profile *profile = new_profile();

    for (int i = 0; i < 20 * side.requests; i++) {
        const double draw = g_rand_double_range(random, 0, 20);
        const int method = (int)(METHODS * draw * draw * draw);
        g_autofree char *stack = draw < 1
                                     ? g_strdup_printf("leaf%d|caller%d|" ROOT, method, method % 7)
                                     : g_strdup_printf("leaf%d|helper%d|Audit#stamp|" ROOT,
                                                       g_rand_int_range(random, 0, 40), i % 3);

        if (draw < 1 + side.added)
            add_stack(profile, stack, 1, "1");
    }
    profile_set_window(profile, 0, 60 * NS_PER_SECOND);
    profile_add_extent(profile, EXTENT_REQUESTS, side.requests, false);
    return profile;
}

static struct profile *compare(GRand *random, struct side now, struct side base)
{
    g_autoptr(profile_t) both = run_service(random, now);
    g_autoptr(profile_t) before = run_service(random, base);

    profile_merge(both, before, NULL, true);
    return view_apply(&(struct view){0}, both, true, NULL);
}

// A new string: the first row's name, or NULL if all are noise.
static char *find_first(const struct profile *profile)
{
    g_autoptr(ranker_t) ranker = ranker_new(profile, RANK_BY_METHOD);
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);

    changes_put_causes_first(&ranking, ranker, profile);

    const struct rank *first = &g_array_index(ranking.ranks, struct rank, 0);
    return first->is_noise ? NULL : g_strdup(first->name);
}

static void a_method_added_at_half_the_traffic_comes_first(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int trial = 0; trial < TRIALS / 10; trial++) {
        g_autoptr(profile_t) profile =
            compare(random, (struct side){500, 0.48}, (struct side){1000, 0});
        g_autofree char *first = find_first(profile);
        const struct growth growth = fairness_growth(profile);

        assert_string_equal(first, "Audit#stamp");
        assert_true(growth.change - growth.margin > 0.1 && growth.change + growth.margin > 0.48);
    }
}

static void add_times(struct profile *profile, const char *stack, int times)
{
    while (times-- > 0)
        add_stack(profile, stack, 1, "1");
}

// Both have a hundred requests.
static struct profile *compare_equal_traffic(struct profile *now, struct profile *base)
{
    profile_add_extent(now, EXTENT_REQUESTS, 100, false);
    profile_add_extent(base, EXTENT_REQUESTS, 100, false);
    profile_merge(now, base, NULL, true);
    return view_apply(&(struct view){0}, now, true, NULL);
}

static void a_new_wrapper_of_old_work_is_no_cause(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) now = new_profile();
    g_autoptr(profile_t) base = new_profile();

    add_times(base, "query|Posts#index|" ROOT, 600);
    add_times(now, "query|Posts#index|Audit#index|" ROOT, 590);
    add_times(now, "digest|Audit.stamp|block in Audit#index|Audit#index|" ROOT, 200);

    g_autoptr(profile_t) profile = compare_equal_traffic(now, base);
    g_autofree char *first = find_first(profile);
    assert_string_equal(first, "Audit.stamp");
}

static void a_boot_is_no_requests_cost(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) now = new_profile();
    g_autoptr(profile_t) base = new_profile();

    add_times(base, "query|" ROOT, 600);
    add_times(now, "query|" ROOT, 600);
    add_times(now, "parse|Kernel#require|<main>", 300);

    g_autoptr(profile_t) profile = compare_equal_traffic(now, base);
    assert_true(fairness_growth(profile).change == 0);
    assert_contains(profile_comments(profile)->pdata[0], "left out: 0.300 ms, and 0 in the base");
}

static void a_removed_method_comes_first_too(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(profile_t) profile = compare(random, (struct side){1000, 0}, (struct side){500, 0.2});
    g_autofree char *first = find_first(profile);

    assert_string_equal(first, "Audit#stamp");
}

// The promise is one false alarm in a hundred reports, also where one side has few samples.
static void equal_code_at_unequal_traffic_shows_only_noise(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int alarms = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        const struct side sides[] = {{trial % 4 < 2 ? 100 : 400, 0}, {800, 0}};
        g_autoptr(profile_t) profile = compare(random, sides[trial % 2], sides[1 - trial % 2]);
        g_autofree char *first = find_first(profile);

        alarms += first != NULL;
    }
    assert_in_range(alarms, 0, TRIALS / 100);
}

// How often a method raised an exception on each side.
struct raising {
    const char *method;
    int now;
    int base;
};

static struct profile *compare_counts(const struct raising *calls, size_t count, int requests,
                                      int base_requests)
{
    const struct profile_header header = {.type = &profile_types[PROFILE_EXCEPTIONS], .period = 1};
    g_autoptr(profile_t) both = profile_new(&header);
    g_autoptr(const_labels) labels = labels_get(NULL, 0);

    for (const struct raising *call = calls; call < calls + count; call++) {
        const struct frame *frame = new_frame(call->method, 1);
        struct sample sample = {.labels = labels, .depth = 1, .frames = &frame};

        sample.count = sample.weight = call->now;
        profile_add(both, &sample);
        sample.count = sample.weight = call->base;
        profile_add_base(both, &sample);
        frame_unref(frame);
    }
    profile_add_extent(both, EXTENT_REQUESTS, requests, false);
    profile_add_extent(both, EXTENT_REQUESTS, base_requests, true);
    return view_apply(&(struct view){0}, both, true, NULL);
}

static void counted_events_have_noise_too(G_GNUC_UNUSED void **state)
{
    const struct raising calls[] = {{"Cart#find", 141, 400}, {"Audit#stamp", 70, 1}};
    g_autoptr(profile_t) same = compare_counts(calls, 1, 70, 200);
    g_autoptr(profile_t) changed = compare_counts(calls, 2, 70, 200);
    g_autofree char *first = find_first(changed);

    assert_null(find_first(same));
    assert_string_equal(first, "Audit#stamp");
}

static void what_was_not_observed_is_no_cause(G_GNUC_UNUSED void **state)
{
    const struct raising calls[] = {{FRAME_NOT_OBSERVED, 1, 900}, {"Audit#stamp", 70, 1}};
    g_autoptr(profile_t) profile = compare_counts(calls, 2, 100, 100);
    g_autofree char *first = find_first(profile);

    assert_string_equal(first, "Audit#stamp");
}

static void an_amount_that_changes_its_sign_has_changed(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile =
        compare_counts(&(struct raising){"Cache#put", -100, 100}, 1, 9, 9);
    g_autofree char *first = find_first(profile);

    assert_non_null(first);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_method_added_at_half_the_traffic_comes_first),
        cmocka_unit_test(a_new_wrapper_of_old_work_is_no_cause),
        cmocka_unit_test(a_boot_is_no_requests_cost),
        cmocka_unit_test(a_removed_method_comes_first_too),
        cmocka_unit_test(equal_code_at_unequal_traffic_shows_only_noise),
        cmocka_unit_test(counted_events_have_noise_too),
        cmocka_unit_test(what_was_not_observed_is_no_cause),
        cmocka_unit_test(an_amount_that_changes_its_sign_has_changed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
