#include "store/store.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "store/digest.h"
#include "store/plan.h"

#define MERGE_PAUSE_NS (60 * NS_PER_SECOND) // after one that failed
#define MAX_START_MS   60000                // from opening the store to its first window
// Each window may have its own, and they must not crowd out what is said of the whole range.
#define MAX_COMMENTS 20

struct store {
    struct archive *archive;
    int64_t retention_ms;
    int64_t grace_ns;
    GThread *keeper;
    GAsyncQueue *chores; // an item for each time that there may be work
    atomic_bool is_stopping;

    atomic_bool is_failing;
    _Atomic int64_t failed_writes;
    _Atomic int64_t damaged_files;
    _Atomic int64_t clock_steps;
    _Atomic int64_t expiry_resumes_ns;
    _Atomic int64_t now_ms; // the last window's end: the clock itself may have just been set

    // The keeper's. Merged files may make room for their own parts, which must not be merged again.
    int64_t merged_through[PROFILE_TYPE_COUNT][GRAIN_COUNT];
    int64_t merging_resumes_ns;
    bool has_told_of_tidying;
    bool has_surveyed;
    int64_t spared_through; // the last window that the start found, while its grace lasts; or -1
    int64_t sparing_ends_ns;
};

static void note_write(struct store *store, const GError *failure)
{
    const bool was_failing = atomic_exchange(&store->is_failing, failure != NULL);

    store->failed_writes += failure != NULL;
    if (failure && !was_failing)
        log_line("warning: history is not being kept: %s; live profiles still work",
                 failure->message);
    else if (!failure && was_failing)
        log_line("history is being kept again");
}

struct store *store_open(const struct store_options *options, GError **error)
{
    struct store *store = g_new0(struct store, 1);
    g_autoptr(GError) failure = NULL;

    store->archive = archive_new(options->path, options->max_bytes);
    store->retention_ms = options->retention_ns / NS_PER_MS;
    store->grace_ns = options->grace_ns;
    store->chores = g_async_queue_new();
    store->now_ms = clock_epoch_ms();
    if (!archive_open(store->archive, &failure) && failure->code == ERROR_DENIED) {
        g_propagate_error(error, g_steal_pointer(&failure));
        store_close(store);
        return NULL;
    }
    note_write(store, failure);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    store->is_stopping = true;
    g_async_queue_push(store->chores, store);
    if (store->keeper)
        g_thread_join(store->keeper);
    g_async_queue_unref(store->chores);
    archive_free(store->archive);
    g_free(store);
}

static struct segment describe(const struct window *window, enum profile_kind kind, int64_t number)
{
    const struct profile_header *header = profile_header(window->profiles[kind]);

    return (struct segment){
        .kind = kind,
        .from_ms = header->time_ns / NS_PER_MS,
        .to_ms = (header->time_ns + header->duration_ns) / NS_PER_MS,
        .first = number,
        .last = number,
    };
}

static bool write_window(struct store *store, const struct window *window, GError **error)
{
    if (!archive_open(store->archive, error))
        return false;

    const int64_t number = archive_take_number(store->archive);
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        if (!window->profiles[kind])
            continue;

        const struct segment segment = describe(window, kind, number);
        g_autoptr(GBytes) file = digest_encode_with(window->profiles[kind]);
        if (!archive_write(store->archive, &segment, file, error))
            return false;
    }
    return true;
}

void store_add(struct store *store, const struct window *window)
{
    g_autoptr(GError) failure = NULL;

    if (window->clock_step_ms) {
        store->clock_steps++;
        if (window->clock_step_ms > 0)
            store->expiry_resumes_ns = clock_now_ns() + store->grace_ns;
        log_line("warning: the clock stepped by %+" PRId64 " s; history goes on by the new time",
                 window->clock_step_ms / 1000);
    }
    if (window->profiles[PROFILE_CPU]) {
        const struct segment span = describe(window, PROFILE_CPU, 0);

        // No window reports a step that came just before the first one.
        if (span.from_ms > store->now_ms + MAX_START_MS)
            store->expiry_resumes_ns = clock_now_ns() + store->grace_ns;
        store->now_ms = span.to_ms;
    }
    write_window(store, window, &failure);
    note_write(store, failure);
    g_async_queue_push(store->chores, store);
}

bool store_read(struct store *store, const struct segment *segment,
                const struct label_filter *filter, struct profile *profile)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) file = archive_read(store->archive, segment, PPROF_MAX_SIZE, &error);
    const struct pprof_reading reading = {.filter = filter, .max_comments = MAX_COMMENTS};

    if (file && pprof_read(file, &reading, &profile, &error))
        return true;
    if (error->code == ERROR_NOT_READY) {
        archive_rescan(store->archive);
    } else if (archive_mark_damaged(store->archive, segment)) {
        g_autofree char *name = segment_name(segment);
        store->damaged_files++;
        log_line("warning: the history file %s is left out: %s", name, error->message);
    }
    return false;
}

void store_mention_overflow(struct profile *profile)
{
    if (profile_overflow_count(profile) > 0)
        profile_add_comment(profile,
                            "this range has more stacks than a profile holds: the rest are "
                            "under " FRAME_TRUNCATED ", and may have lost their labels");
}

static void tell_once(struct store *store, const GError *failure)
{
    store->failed_writes++;
    if (!store->has_told_of_tidying && !store->is_failing)
        log_line("warning: old history cannot be merged or removed: %s", failure->message);
    store->has_told_of_tidying = true;
}

// The parts stay, so a crash at any point leaves each window in one file or in two that nest.
static void merge(struct store *store, const GArray *parts)
{
    struct segment whole = g_array_index(parts, struct segment, 0);
    const enum grain grain = whole.grain++;
    g_autoptr(profile_t) profile =
        profile_new(&(struct profile_header){.type = &profile_types[whole.kind]});
    g_autoptr(GError) failure = NULL;

    for (guint i = 0; i < parts->len; i++) {
        const struct segment *part = &g_array_index(parts, struct segment, i);
        const int64_t damaged_before = store->damaged_files;

        if (store->is_stopping || !store_read(store, part, NULL, profile)) {
            if (store->damaged_files == damaged_before)
                store->merging_resumes_ns = clock_now_ns() + MERGE_PAUSE_NS;
            return;
        }
        whole.from_ms = MIN(whole.from_ms, part->from_ms);
        whole.to_ms = MAX(whole.to_ms, part->to_ms);
        whole.last = part->last;
    }

    store_mention_overflow(profile);
    g_autoptr(GBytes) file = digest_encode_with(profile);
    if (archive_write(store->archive, &whole, file, &failure)) {
        store->merged_through[whole.kind][grain] = whole.last;
        store->has_told_of_tidying = false;
    } else {
        store->merging_resumes_ns = clock_now_ns() + MERGE_PAUSE_NS;
        tell_once(store, failure);
    }
}

// Finer grains go first. Returns whether there was anything to merge.
static bool merge_next(struct store *store)
{
    g_autoptr(GArray) all = archive_list(store->archive);

    for (enum grain grain = 0; grain < GRAIN_1H; grain++) {
        for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
            g_autoptr(GArray) parts =
                plan_merge(all, kind, grain, store->merged_through[kind][grain]);
            if (parts->len) {
                merge(store, parts);
                return true;
            }
        }
    }
    return false;
}

static char *format_time(int64_t time_ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_ms / 1000);

    return g_date_time_format_iso8601(time);
}

// A start cannot tell a long stop from a clock that was set forward, or from a mistyped retention.
static void survey(struct store *store, const GArray *all, int64_t now_ms)
{
    int64_t last = 0;
    int64_t newest_ms = 0;
    guint expired = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct segment *segment = &g_array_index(all, struct segment, i);

        last = MAX(last, segment->last);
        if (segment->to_ms <= now_ms - store->retention_ms) {
            newest_ms = MAX(newest_ms, segment->to_ms);
            expired++;
        }
    }
    if (!expired)
        return;
    store->spared_through = last;
    store->sparing_ends_ns = clock_now_ns() + store->grace_ns;

    g_autofree char *newest = format_time(newest_ms);
    g_autofree char *now = format_time(now_ms);
    log_line("warning: history up to %s (%u of %u files) has expired, and will be deleted in %d "
             "minutes; if it is not %s now, or --retention is too short, correct that and restart",
             newest, expired, all->len, (int)(store->grace_ns / NS_PER_SECOND / 60), now);
}

static void expire(struct store *store)
{
    const int64_t now_ms = store->now_ms;
    g_autoptr(GArray) all = archive_list(store->archive);

    // Not at the opening, since the directory may become readable only later.
    if (!store->has_surveyed && all->len) {
        store->has_surveyed = true;
        survey(store, all, now_ms);
    }
    if (clock_now_ns() >= store->sparing_ends_ns)
        store->spared_through = -1;

    g_autoptr(GArray) unspared = plan_after(all, store->spared_through);
    g_autoptr(GArray) old = plan_expiry(unspared, now_ms, store->retention_ms);
    g_autoptr(GError) failure = NULL;

    if (clock_now_ns() >= store->expiry_resumes_ns &&
        !archive_delete(store->archive, old, &failure))
        tell_once(store, failure);
}

static void *keep(void *data)
{
    struct store *store = data;

    while (!store->is_stopping) {
        bool has_merged = false;

        expire(store);
        while (!store->is_stopping && clock_now_ns() >= store->merging_resumes_ns &&
               merge_next(store))
            has_merged = true;
        if (has_merged) {
            expire(store);
            malloc_trim(0);
        }
        g_async_queue_pop(store->chores);
    }
    return NULL;
}

void store_start(struct store *store)
{
    store->keeper = g_thread_new("history", keep, store);
}

struct store_totals store_totals(struct store *store)
{
    return (struct store_totals){archive_bytes(store->archive), store->failed_writes,
                                 store->damaged_files, store->clock_steps};
}

struct archive *store_archive(const struct store *store)
{
    return store->archive;
}
