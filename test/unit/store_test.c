#include <glib/gstdio.h>

#include "base/clock.h"
#include "samples.h"
#include "store/plan.h"
#include "store/reading.h"
#include "store/store.h"
#include "unit.h"

#define MINUTE_MS INT64_C(60000)
#define HOUR_MS   (60 * MINUTE_MS)
#define DAY_MS    (24 * HOUR_MS)
#define WEEK_MS   (7 * DAY_MS)

// Window 1 starts at the epoch.
static struct segment cpu(enum grain grain, int64_t first, int64_t last)
{
    return (struct segment){
        PROFILE_CPU, grain, (first - 1) * WINDOW_MS, last * WINDOW_MS, first, last, .bytes = 1};
}

static struct segment *at(const GArray *list, guint index)
{
    return &g_array_index(list, struct segment, index);
}

static void add(GArray *list, struct segment segment)
{
    g_array_append_val(list, segment);
    g_array_sort(list, segment_compare);
}

static GArray *windows(int64_t count)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct segment));

    for (int64_t number = 1; number <= count; number++)
        add(list, cpu(GRAIN_10S, number, number));
    return list;
}

static GArray *merged_windows(int64_t count)
{
    GArray *list = windows(count);

    for (enum grain grain = 0; grain < GRAIN_1H;) {
        g_autoptr(GArray) parts = plan_merge(list, PROFILE_CPU, grain, 0);

        if (parts->len)
            add(list, cpu(grain + 1, at(parts, 0)->first, at(parts, parts->len - 1)->last));
        else
            grain++;
    }
    return list;
}

static void drop(GArray *list, const struct segment *segment)
{
    guint index = 0;

    assert_true(g_array_binary_search(list, segment, segment_compare, &index));
    g_array_remove_index(list, index);
}

// Returns the number of files, which must hold just these windows, once each.
static guint assert_reads(const GArray *all, int64_t from_ms, int64_t to_ms, int64_t first,
                          int64_t last)
{
    g_autoptr(GArray) plan = plan_reading(all, PROFILE_CPU, from_ms, to_ms, false);

    for (guint i = 0; i < plan->len; i++) {
        assert_int_equal(at(plan, i)->first, first);
        first = at(plan, i)->last + 1;
    }
    assert_int_equal(first, last + 1);
    return plan->len;
}

static void only_our_own_names_are_segments(G_GNUC_UNUSED void **state)
{
    static const char *const foreign[] = {
        "",
        "notes.txt",
        "cpu-5m-0-300000-1-30.pb.gz.bak",
        "CPU-5m-0-300000-1-30.pb.gz",
        "locks-5m-0-300000-1-30.pb.gz",
        "cpu-2m-0-300000-1-30.pb.gz",
        "cpu-5m-00-300000-1-30.pb.gz",
        "cpu-5m-300000-0-1-30.pb.gz",
        "cpu-5m-0-300000-30-1.pb.gz",
        "cpu-5m-0-9223372036854775807-1-30.pb.gz",
    };
    const struct segment whole = cpu(GRAIN_5M, 1, 30);
    g_autofree char *name = segment_name(&whole);
    struct segment parsed;

    assert_string_equal(name, "cpu-5m-0-300000-1-30.rbh");
    assert_true(segment_parse(name, &parsed));
    assert_int_equal(segment_compare(&parsed, &whole), 0);
    assert_false(parsed.is_v1);
    assert_true(segment_parse("cpu-5m-0-300000-1-30.pb.gz", &parsed) && parsed.is_v1);
    for (size_t i = 0; i < G_N_ELEMENTS(foreign); i++)
        assert_false(segment_parse(foreign[i], &parsed));
}

static void a_range_takes_the_fewest_files(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(400);
    g_autoptr(GArray) finest = plan_reading(all, PROFILE_CPU, 0, DAY_MS, true);
    g_autoptr(GArray) other = plan_reading(all, PROFILE_WALL, 0, DAY_MS, false);

    assert_int_equal(assert_reads(all, 0, DAY_MS, 1, 400), 1 + 1 + 10);
    assert_int_equal(assert_reads(all, 285000, 615000, 29, 62), 2 + 1 + 2);
    assert_int_equal(finest->len, 400);
    assert_int_equal(other->len, 0);
    for (int64_t first = 1; first <= 400; first += 7) {
        for (int64_t last = first; last <= 400; last += 29)
            assert_reads(all, (first - 1) * WINDOW_MS, last * WINDOW_MS, first, last);
    }
}

static void a_damaged_file_has_stand_ins(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(31);

    at(all, 0)->is_damaged = true;
    assert_int_equal(assert_reads(all, 0, DAY_MS, 1, 31), 31);
    at(all, 0)->is_damaged = false;
    at(all, 1)->is_damaged = true;
    assert_int_equal(assert_reads(all, 0, WINDOW_MS, 1, 30), 1);
}

static void only_complete_runs_are_merged_and_only_once(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = windows(30);
    g_autoptr(GArray) open = plan_merge(all, PROFILE_CPU, GRAIN_10S, 0);

    add(all, cpu(GRAIN_10S, 31, 31));
    g_autoptr(GArray) complete = plan_merge(all, PROFILE_CPU, GRAIN_10S, 0);
    g_autoptr(GArray) again = plan_merge(all, PROFILE_CPU, GRAIN_10S, 30);
    assert_int_equal(open->len, 0);
    assert_int_equal(complete->len, 30);
    assert_int_equal(again->len, 0);
}

static void expiry_may_be_cut_short_anywhere(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(361);
    const int64_t times_ms[] = {HOUR_MS, 2 * HOUR_MS + 1, DAY_MS + HOUR_MS + 1};
    const guint left[] = {361 + 12 + 1, 1 + 12 + 1, 1 + 1};

    for (size_t step = 0; step < G_N_ELEMENTS(times_ms); step++) {
        g_autoptr(GArray) plan = plan_expiry(all, times_ms[step], WEEK_MS);

        for (guint i = 0; i < plan->len; i++) {
            g_autoptr(GArray) finest = NULL;
            int64_t count = 0;

            drop(all, at(plan, i));
            assert_reads(all, 0, DAY_MS, 1, 361);
            finest = plan_reading(all, PROFILE_CPU, 0, DAY_MS, true);
            for (guint j = 0; j < finest->len; j++)
                count += at(finest, j)->last - at(finest, j)->first + 1;
            assert_int_equal(count, 361);
        }
        assert_int_equal(all->len, left[step]);
    }
}

static void a_days_hours_stay_and_outlast_it(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = windows(0);

    for (int64_t hour = 0; hour < 25; hour++)
        add(all, cpu(GRAIN_1H, 360 * hour + 1, 360 * (hour + 1)));
    g_autoptr(GArray) parts = plan_merge(all, PROFILE_CPU, GRAIN_1H, 0);
    add(all, cpu(GRAIN_1D, 1, at(parts, parts->len - 1)->last));

    g_autoptr(GArray) early = plan_expiry(all, WEEK_MS, WEEK_MS);
    g_autoptr(GArray) late = plan_expiry(all, WEEK_MS + HOUR_MS, WEEK_MS);
    assert_int_equal(assert_reads(all, 0, WEEK_MS, 1, 9000), 2);
    assert_int_equal(early->len, 0);
    for (guint i = 0; i < late->len; i++)
        drop(all, at(late, i));
    assert_int_equal(assert_reads(all, 0, WEEK_MS, 361, 9000), 24);
}

static void a_short_retention_is_kept_to_the_window(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(61);
    g_autoptr(GArray) plan = plan_expiry(all, 10 * MINUTE_MS, 8 * MINUTE_MS);

    for (guint i = 0; i < plan->len; i++)
        drop(all, at(plan, i));
    assert_reads(all, 0, DAY_MS, 13, 61);
}

static void evict(GArray *all, int64_t max_bytes)
{
    g_autoptr(GArray) plan = plan_eviction(all, max_bytes);

    for (guint i = 0; i < plan->len; i++)
        drop(all, at(plan, i));
    assert_in_range(all->len, 1, max_bytes);
}

static void eviction_takes_fine_copies_before_the_past(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(1111);

    evict(all, 300);
    assert_reads(all, 0, DAY_MS, 1, 1111);
    assert_reads(all, 1000 * WINDOW_MS, 1001 * WINDOW_MS, 1001, 1001);
    assert_reads(all, 0, WINDOW_MS, 1, 30);
    evict(all, 20);
    assert_reads(all, 0, DAY_MS, 1, 1111);
    assert_reads(all, 0, WINDOW_MS, 1, 360);
    evict(all, 4);
    assert_reads(all, 0, DAY_MS, 361, 1111);
}

static void eviction_leaves_fine_copies_their_share(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(31);

    for (int64_t hour = 1; hour <= 200; hour++)
        add(all, cpu(GRAIN_1H, 1 - (hour * 360), 360 - (hour * 360)));
    evict(all, 200);
    assert_reads(all, 0, WINDOW_MS, 1, 1);
    assert_reads(all, -WEEK_MS * 2, DAY_MS, 1 - (168 * 360), 31);
}

static void add_window(struct store *store, int64_t from_ms, int64_t clock_step_ms)
{
    g_autoptr(profile_t) profile = new_profile();

    add_stack(profile, "leaf|root", 1, "7");
    profile_set_window(profile, from_ms * NS_PER_MS, WINDOW_MS * NS_PER_MS);
    store_add(store, &(struct window){{[PROFILE_CPU] = profile}, .clock_step_ms = clock_step_ms});
}

static struct store *open_at(const char *path, int64_t grace_ms)
{
    return store_open(
        &(struct store_options){path, WEEK_MS * NS_PER_MS, 1 << 20, grace_ms * NS_PER_MS}, NULL);
}

static struct store *open_scratch(char **path)
{
    *path = g_dir_make_tmp("rbloupe-XXXXXX", NULL);
    return open_at(*path, HOUR_MS);
}

static void remove_directory(const char *path)
{
    g_autofree char *version = g_build_filename(path, "v2", NULL);
    g_autoptr(GDir) listing = g_dir_open(version, 0, NULL);

    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *file = g_build_filename(version, name, NULL);
        assert_int_equal(g_remove(file), 0);
    }
    assert_int_equal(g_rmdir(version), 0);
    assert_int_equal(g_rmdir(path), 0);
}

static int64_t count_samples(struct store *store)
{
    g_autoptr(GArray) all = archive_list(store_archive(store));
    g_autoptr(GArray) plan = plan_reading(all, PROFILE_CPU, 0, INT64_MAX, false);
    g_autoptr(GPtrArray) parts = parts_new();

    for (guint i = 0; i < plan->len; i++)
        g_ptr_array_add(parts, part_of_file(store_archive(store), at(plan, i)));

    g_autoptr(profile_t) profile =
        reading_make(parts, &(struct reading){.type = &profile_types[PROFILE_CPU]}, NULL);
    assert_false(faults_note_parts(store_faults(store), parts));
    return profile_total_count(profile);
}

// The keeper expires before it merges. Days do not count, as they depend on when the test runs.
static void await_files(struct store *store, guint count)
{
    for (int tries = 0; tries < 60000; tries++) {
        g_autoptr(GArray) all = archive_list(store_archive(store));
        guint found = 0;

        for (guint i = 0; i < all->len; i++)
            found += at(all, i)->grain != GRAIN_1D;
        if (found == count)
            return;
        g_usleep(1000);
    }
    fail_msg("there are never %u files", count);
}

static void await_written(struct store *store)
{
    for (guint count = 1; count > 0; g_usleep(1000)) {
        g_autoptr(GArray) waiting = window_files_new();

        g_array_unref(store_list(store, waiting));
        count = waiting->len;
    }
}

static void clock_steps_lose_and_repeat_nothing(G_GNUC_UNUSED void **state)
{
    const int64_t now_ms = clock_read_ns(CLOCK_REALTIME) / NS_PER_MS / HOUR_MS * HOUR_MS;
    g_autofree char *path = NULL;
    struct store *store = open_scratch(&path);

    add_window(store, now_ms, -WINDOW_MS);
    add_window(store, now_ms, 365 * DAY_MS);
    add_window(store, now_ms + 365 * DAY_MS, 0);
    store_start(store);
    await_files(store, 3 + 2);
    assert_int_equal(count_samples(store), 3);
    assert_int_equal(store_totals(store).clock_steps, 2);
    store_close(store);
    remove_directory(path);
}

static void what_a_start_finds_expired_stays_for_its_grace(G_GNUC_UNUSED void **state)
{
    const int64_t then_ms = (clock_epoch_ms() - 30 * DAY_MS) / HOUR_MS * HOUR_MS;
    g_autofree char *path = NULL;
    struct store *store = open_scratch(&path);

    // Each start merges what the one before it wrote.
    for (guint hours = 1; hours <= 3; hours++) {
        add_window(store, then_ms + hours * HOUR_MS, 0);
        store_close(store);
        store = open_at(path, HOUR_MS);
        store_start(store);
        await_files(store, 3 * hours - 2);
        assert_int_equal(count_samples(store), hours);
        store_close(store);
        store = open_at(path, HOUR_MS);
    }
    store_close(store);

    store = open_at(path, 1);
    store_start(store);
    for (int tries = 0; tries < 1000 && store_totals(store).bytes; tries++) {
        store_add(store, &(struct window){0});
        g_usleep(10000);
    }
    await_files(store, 0);
    store_close(store);
    remove_directory(path);
}

static void a_step_before_the_first_window_has_its_grace(G_GNUC_UNUSED void **state)
{
    const int64_t now_ms = clock_epoch_ms() / HOUR_MS * HOUR_MS;
    g_autofree char *path = NULL;
    struct store *store = open_scratch(&path);

    add_window(store, now_ms - 1, 0);
    add_window(store, now_ms, 0);
    store_close(store);
    store = open_at(path, HOUR_MS);
    store_start(store);
    await_files(store, 2 + 2);
    add_window(store, now_ms + 365 * DAY_MS, 0);
    await_files(store, 3 + 4);
    assert_int_equal(count_samples(store), 3);
    store_close(store);
    remove_directory(path);
}

static void sparing_never_splits_a_merged_file(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(61);
    g_autoptr(GArray) unspared = plan_after(all, 10);
    g_autoptr(GArray) whole = plan_after(all, -1);

    assert_reads(unspared, 0, DAY_MS, 31, 61);
    assert_int_equal(whole->len, all->len);
}

static void a_deleted_directory_is_made_again(G_GNUC_UNUSED void **state)
{
    const int64_t now_ms = clock_epoch_ms() / HOUR_MS * HOUR_MS;
    g_autofree char *path = NULL;
    struct store *store = open_scratch(&path);

    store_start(store);
    add_window(store, now_ms, 0);
    await_files(store, 1);
    remove_directory(path);
    add_window(store, now_ms + WINDOW_MS, 0);
    await_written(store);
    await_files(store, 1);
    assert_int_equal(store_totals(store).failed_writes, 0);
    assert_int_equal(count_samples(store), 1);
    assert_null(open_at(path, HOUR_MS));
    store_close(store);
    remove_directory(path);
}

static void a_window_can_be_read_once_while_it_waits_for_the_disk(G_GNUC_UNUSED void **state)
{
    const int64_t now_ms = clock_epoch_ms() / HOUR_MS * HOUR_MS;
    g_autofree char *path = NULL;
    struct store *store = open_scratch(&path);

    for (guint i = 0; i < 30; i++)
        add_window(store, now_ms + (int64_t)i * WINDOW_MS, 0);
    for (guint round = 0, written = 0; written < 30; round++) {
        g_autoptr(GArray) waiting = window_files_new();
        g_autoptr(GArray) all = store_list(store, waiting);

        written = all->len;
        assert_int_equal(written + waiting->len, 30);
        if (round == 0)
            store_start(store);
    }
    store_close(store);
    remove_directory(path);
}

static void only_what_an_older_release_wrote_later_is_renumbered(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) all = merged_windows(61);

    for (guint i = 0; i < all->len; i++)
        at(all, i)->is_v1 = at(all, i)->grain == GRAIN_10S && at(all, i)->last <= 40;

    g_autoptr(GArray) none = plan_renumbering(all, &(int64_t){0});
    for (int64_t number = 41; number <= 70; number++) {
        struct segment later = cpu(GRAIN_10S, number + 100, number + 100);

        later.first = later.last = number;
        later.is_v1 = true;
        add(all, later);
    }

    g_autoptr(GArray) plan = plan_renumbering(all, &(int64_t){0});
    assert_int_equal(none->len, 0);
    assert_int_equal(plan->len, 30);
    assert_int_equal(at(plan, 0)->first, 41);
}

static void renumbering_may_be_cut_short_anywhere(G_GNUC_UNUSED void **state)
{
    for (guint renamed = 0; renamed <= 63; renamed++) {
        g_autoptr(GArray) all = windows(5);
        g_autoptr(GArray) later = merged_windows(61);

        for (guint i = 0; i < later->len; i++) {
            at(later, i)->is_v1 = true;
            at(later, i)->from_ms += HOUR_MS;
            at(later, i)->to_ms += HOUR_MS;
            add(all, *at(later, i));
        }
        for (guint start = 0; start < 2; start++) {
            int64_t offset;
            g_autoptr(GArray) plan = plan_renumbering(all, &offset);

            for (guint i = 0; i < plan->len && (start || i < renamed); i++) {
                guint index = 0;

                while (!at(all, index)->is_v1 || segment_compare(at(all, index), at(plan, i)) != 0)
                    index++;
                at(all, index)->first += offset;
                at(all, index)->last += offset;
            }
            g_array_sort(all, segment_compare);
        }

        g_autoptr(GArray) plan = plan_reading(all, PROFILE_CPU, 0, DAY_MS, false);
        int64_t length_ms = 0;
        for (guint i = 0; i < plan->len; i++)
            length_ms += at(plan, i)->to_ms - at(plan, i)->from_ms;
        assert_int_equal(length_ms, (5 + 61) * WINDOW_MS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_our_own_names_are_segments),
        cmocka_unit_test(a_range_takes_the_fewest_files),
        cmocka_unit_test(a_damaged_file_has_stand_ins),
        cmocka_unit_test(only_complete_runs_are_merged_and_only_once),
        cmocka_unit_test(expiry_may_be_cut_short_anywhere),
        cmocka_unit_test(a_days_hours_stay_and_outlast_it),
        cmocka_unit_test(a_short_retention_is_kept_to_the_window),
        cmocka_unit_test(eviction_takes_fine_copies_before_the_past),
        cmocka_unit_test(eviction_leaves_fine_copies_their_share),
        cmocka_unit_test(clock_steps_lose_and_repeat_nothing),
        cmocka_unit_test(what_a_start_finds_expired_stays_for_its_grace),
        cmocka_unit_test(a_step_before_the_first_window_has_its_grace),
        cmocka_unit_test(sparing_never_splits_a_merged_file),
        cmocka_unit_test(a_deleted_directory_is_made_again),
        cmocka_unit_test(a_window_can_be_read_once_while_it_waits_for_the_disk),
        cmocka_unit_test(only_what_an_older_release_wrote_later_is_renumbered),
        cmocka_unit_test(renumbering_may_be_cut_short_anywhere),
    };

    return cmocka_run_group_tests_name("store", tests, NULL, NULL);
}
