#include "store/keeper.h"

#include <malloc.h>

#include "base/clock.h"
#include "base/log.h"
#include "store/merge.h"
#include "store/plan.h"

#define MERGE_PAUSE_NS (60 * NS_PER_SECOND) // after one that failed
#define MAX_START_MS   60000                // from opening the store to its first window

struct keeper {
    struct archive *archive;
    struct store_faults *faults;
    int64_t retention_ms;
    int64_t grace_ns;
    GThread *thread;
    GAsyncQueue *chores; // an item for each time that there may be work
    atomic_bool is_stopping;
    _Atomic int64_t expiry_resumes_ns;
    _Atomic int64_t now_ms;

    // The thread's. Merged files may make room for their own parts, which must not be merged again.
    int64_t merged_through[PROFILE_TYPE_COUNT][GRAIN_COUNT];
    int64_t merging_resumes_ns;
    bool has_converted;
    struct segment last_converted; // or tried
    bool has_surveyed;
    int64_t spared_through; // the last window that the start found, while its grace lasts; or -1
    int64_t sparing_ends_ns;
};

struct keeper *keeper_new(struct archive *archive, struct store_faults *faults,
                          int64_t retention_ns, int64_t grace_ns)
{
    struct keeper *keeper = g_new(struct keeper, 1);

    *keeper = (struct keeper){
        .archive = archive,
        .faults = faults,
        .retention_ms = retention_ns / NS_PER_MS,
        .grace_ns = grace_ns,
        .chores = g_async_queue_new(),
        .now_ms = clock_epoch_ms(),
    };
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    keeper->is_stopping = true;
    keeper_wake(keeper);
    if (keeper->thread)
        g_thread_join(keeper->thread);
    g_async_queue_unref(keeper->chores);
    g_free(keeper);
}

void keeper_wake(struct keeper *keeper)
{
    g_async_queue_push(keeper->chores, keeper);
}

void keeper_note_step_forward(struct keeper *keeper)
{
    keeper->expiry_resumes_ns = clock_now_ns() + keeper->grace_ns;
}

void keeper_note_window(struct keeper *keeper, const struct segment *span)
{
    // No window reports a step that came just before the first one.
    if (span->from_ms > keeper->now_ms + MAX_START_MS)
        keeper_note_step_forward(keeper);
    keeper->now_ms = span->to_ms;
}

static bool is_stopping(const void *keeper)
{
    return ((const struct keeper *)keeper)->is_stopping;
}

static bool is_any_damaged(const GPtrArray *parts)
{
    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];

        if (part->fault && part->fault->code != ERROR_NOT_READY)
            return true;
    }
    return false;
}

// Returns whether `whole` was written. Its parts stay until then, so a crash at any point leaves
// each window in one file or in two that nest.
static bool write_merged(struct keeper *keeper, const GArray *segments, const struct segment *whole,
                         bool must_be_whole)
{
    const struct cancel cancel = {is_stopping, keeper};
    g_autoptr(GPtrArray) parts = parts_new();
    g_autoptr(GError) failure = NULL;
    bool is_whole = false;

    for (guint i = 0; i < segments->len; i++)
        g_ptr_array_add(parts,
                        part_of_file(keeper->archive, &g_array_index(segments, struct segment, i)));

    malloc_trim(0); // the merge's large tables cannot reuse what sampling has freed

    g_autoptr(GBytes) file = merge_parts(parts, cancel, &is_whole);
    faults_note_parts(keeper->faults, parts);
    if (file ? must_be_whole && !is_whole : is_any_damaged(parts))
        return false;

    const bool is_written =
        file && archive_add_merged(keeper->archive, whole, file, cancel, &failure);
    if (file && !keeper->is_stopping)
        faults_note_tidying(keeper->faults, failure);
    if (!is_written)
        keeper->merging_resumes_ns = clock_now_ns() + MERGE_PAUSE_NS;
    return is_written;
}

static void merge(struct keeper *keeper, const GArray *parts)
{
    struct segment whole = g_array_index(parts, struct segment, 0);
    const enum grain grain = whole.grain++;

    for (guint i = 0; i < parts->len; i++) {
        const struct segment *part = &g_array_index(parts, struct segment, i);

        whole.from_ms = MIN(whole.from_ms, part->from_ms);
        whole.to_ms = MAX(whole.to_ms, part->to_ms);
        whole.last = part->last;
    }
    if (write_merged(keeper, parts, &whole, false))
        keeper->merged_through[whole.kind][grain] = whole.last;
}

// These return whether there was anything to do.
static bool merge_next(struct keeper *keeper, const GArray *all, enum grain grain)
{
    for (enum profile_kind kind = 0; kind < PROFILE_TYPE_COUNT; kind++) {
        g_autoptr(GArray) parts = plan_merge(all, kind, grain, keeper->merged_through[kind][grain]);

        if (parts->len) {
            merge(keeper, parts);
            return true;
        }
    }
    return false;
}

// It only makes queries faster, so a file stays as it is if anything would be lost by it.
static bool convert_next(struct keeper *keeper, const GArray *all)
{
    g_autoptr(GArray) old =
        plan_conversion(all, keeper->has_converted ? &keeper->last_converted : NULL);

    if (!old->len)
        return false;
    keeper->has_converted = true;
    keeper->last_converted = g_array_index(old, struct segment, 0);
    write_merged(keeper, old, &keeper->last_converted, true);
    return true;
}

static char *format_time(int64_t time_ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(time_ms / 1000);

    return g_date_time_format_iso8601(time);
}

// A start cannot tell a long stop from a clock that was set forward, or from a mistyped retention.
static void survey(struct keeper *keeper, const GArray *all, int64_t now_ms)
{
    int64_t last = 0;
    int64_t newest_ms = 0;
    guint expired = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct segment *segment = &g_array_index(all, struct segment, i);

        last = MAX(last, segment->last);
        if (segment->to_ms <= now_ms - keeper->retention_ms) {
            newest_ms = MAX(newest_ms, segment->to_ms);
            expired++;
        }
    }
    if (!expired)
        return;
    keeper->spared_through = last;
    keeper->sparing_ends_ns = clock_now_ns() + keeper->grace_ns;

    g_autofree char *newest = format_time(newest_ms);
    g_autofree char *now = format_time(now_ms);
    log_line("warning: history up to %s (%u of %u files) has expired, and will be deleted in %d "
             "minutes; if it is not %s now, or --retention is too short, correct that and restart",
             newest, expired, all->len, (int)(keeper->grace_ns / NS_PER_SECOND / 60), now);
}

static void expire(struct keeper *keeper)
{
    const int64_t now_ms = keeper->now_ms;
    g_autoptr(GArray) all = archive_list(keeper->archive);

    // Not at the opening, since the directory may become readable only later.
    if (!keeper->has_surveyed && all->len) {
        keeper->has_surveyed = true;
        survey(keeper, all, now_ms);
    }
    if (clock_now_ns() >= keeper->sparing_ends_ns)
        keeper->spared_through = -1;

    g_autoptr(GArray) unspared = plan_after(all, keeper->spared_through);
    g_autoptr(GArray) old = plan_expiry(unspared, now_ms, keeper->retention_ms);
    g_autoptr(GError) failure = NULL;

    if (clock_now_ns() >= keeper->expiry_resumes_ns &&
        !archive_delete(keeper->archive, old, &failure))
        faults_note_tidying(keeper->faults, failure);
}

static bool work(struct keeper *keeper)
{
    g_autoptr(GArray) all = archive_list(keeper->archive);

    return clock_now_ns() >= keeper->merging_resumes_ns &&
           (merge_next(keeper, all, GRAIN_10S) || merge_next(keeper, all, GRAIN_5M) ||
            convert_next(keeper, all) || merge_next(keeper, all, GRAIN_1H));
}

static void *keep(void *data)
{
    struct keeper *keeper = data;

    while (!keeper->is_stopping) {
        bool has_worked = false;

        expire(keeper);
        while (!keeper->is_stopping && work(keeper))
            has_worked = true;
        if (has_worked && !keeper->is_stopping) {
            expire(keeper);
            malloc_trim(0);
        }
        g_async_queue_pop(keeper->chores);
    }
    return NULL;
}

void keeper_start(struct keeper *keeper)
{
    keeper->thread = g_thread_new("history", keep, keeper);
}
