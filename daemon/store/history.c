#include "store/history.h"

#include "base/clock.h"
#include "collect/windows.h"
#include "store/digest.h"
#include "store/plan.h"

// The windows so far and the open one, with none missing or in both.
typedef struct view {
    struct archive *archive;
    GArray *segments;
    struct profile *open; // NULL if that kind is not on
} view_t;

static void view_clear(struct view *view)
{
    g_array_unref(view->segments);
    profile_free(view->open);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(view_t, view_clear)

static void list_segments(void *data)
{
    struct view *view = data;

    view->segments = archive_list(view->archive);
}

static struct view take_view(const struct history *history, enum profile_kind kind)
{
    struct view view = {.archive = store_archive(history->store)};
    struct profile *open = windows_peek(history->windows, kind, list_segments, &view);

    view.open = open;
    return view;
}

static struct time_range range_of(const struct profile *profile)
{
    const struct profile_header *header = profile_header(profile);

    return (struct time_range){header->time_ns / NS_PER_MS,
                               (header->time_ns + header->duration_ns) / NS_PER_MS};
}

static bool touches(const struct profile *open, struct time_range range)
{
    return open && range_of(open).to_ms > range.from_ms && range_of(open).from_ms < range.to_ms;
}

static void cover(struct time_range *covered, int64_t from_ms, int64_t to_ms)
{
    covered->from_ms = covered->to_ms ? MIN(covered->from_ms, from_ms) : from_ms;
    covered->to_ms = MAX(covered->to_ms, to_ms);
}

bool history_keeps(const struct history *history, enum profile_kind kind)
{
    g_autoptr(GArray) all = archive_list(store_archive(history->store));
    g_autoptr(GArray) plan = plan_reading(all, kind, 0, INT64_MAX, false);

    return plan->len > 0 || windows_have(history->windows, kind);
}

static void mention_damage(const GArray *all, const struct history_query *query,
                           struct profile *profile)
{
    guint count = 0;

    for (guint i = 0; i < all->len; i++) {
        const struct segment *segment = &g_array_index(all, struct segment, i);
        count += segment->is_damaged && segment->kind == query->type->kind &&
                 segment->to_ms > query->range.from_ms && segment->from_ms < query->range.to_ms;
    }
    if (count)
        profile_add_comment(profile, "damaged history files in this range are left out: %u", count);
}

// Returns whether all could be read. If not, a new plan may find others to stand in.
static bool read_files(const struct history *history, const struct history_query *query,
                       const GArray *all, struct profile *profile, struct time_range *covered)
{
    g_autoptr(GArray) plan =
        plan_reading(all, query->type->kind, query->range.from_ms, query->range.to_ms, false);
    bool is_whole = true;

    for (guint i = 0; i < plan->len; i++) {
        const struct segment *segment = &g_array_index(plan, struct segment, i);

        if (store_read(history->store, segment, query->filter, profile))
            cover(covered, segment->from_ms, segment->to_ms);
        else
            is_whole = false;
    }
    return is_whole;
}

static struct profile *try_reading(struct history *history, const struct history_query *query,
                                   bool may_give_up, struct time_range *covered)
{
    g_auto(view_t) view = take_view(history, query->type->kind);
    g_autoptr(profile_t) profile = profile_new(&(struct profile_header){.type = query->type});

    *covered = (struct time_range){0};
    if (!read_files(history, query, view.segments, profile, covered)) {
        if (may_give_up)
            return NULL;
        profile_add_comment(profile, "some history files in this range could not be read");
    }
    if (touches(view.open, query->range)) {
        const GPtrArray *comments = profile_comments(view.open);

        profile_merge(profile, view.open, query->filter, false);
        for (guint i = 0; i < comments->len; i++)
            profile_add_comment(profile, "%s", (const char *)comments->pdata[i]);
        cover(covered, range_of(view.open).from_ms, range_of(view.open).to_ms);
    }
    profile_adopt_period(profile, query->type->is_periodic ? history->period_ns : 1);
    if (!covered->to_ms)
        profile_set_window(profile, query->range.from_ms * NS_PER_MS, 0);
    mention_damage(view.segments, query, profile);
    store_mention_overflow(profile);
    return g_steal_pointer(&profile);
}

struct profile *history_read(struct history *history, const struct history_query *query,
                             struct time_range *covered)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) reading = g_mutex_locker_new(&history->reading);
    struct profile *profile = NULL;

    for (int attempt = 0; !profile; attempt++)
        profile = try_reading(history, query, attempt < GRAIN_COUNT, covered);
    return profile;
}

static void point_clear(void *item)
{
    g_array_unref(((struct history_point *)item)->totals);
}

// A merge may delete a file that was listed a moment ago.
static GArray *try_timeline(struct history *history, struct time_range range, bool may_give_up)
{
    g_auto(view_t) view = take_view(history, PROFILE_CPU);
    g_autoptr(GArray) plan =
        plan_reading(view.segments, PROFILE_CPU, range.from_ms, range.to_ms, true);
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct history_point));

    g_array_set_clear_func(points, point_clear);
    for (guint i = 0; i < plan->len; i++) {
        const struct segment *segment = &g_array_index(plan, struct segment, i);
        g_autoptr(GBytes) start = archive_read(view.archive, segment, DIGEST_MAX_SIZE, NULL);

        if (!start && may_give_up)
            return NULL;
        if (start)
            g_array_append_vals(
                points,
                &(struct history_point){{segment->from_ms, segment->to_ms}, digest_read(start)}, 1);
    }
    if (touches(view.open, range))
        g_array_append_vals(
            points, &(struct history_point){range_of(view.open), digest_make(view.open)}, 1);
    return g_steal_pointer(&points);
}

GArray *history_timeline(struct history *history, struct time_range range)
{
    GArray *points = NULL;

    for (int attempt = 0; !points; attempt++)
        points = try_timeline(history, range, attempt < GRAIN_COUNT);
    return points;
}

static void append_time(GString *text, int64_t ms)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(ms / 1000);
    g_autofree char *seconds = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");

    g_string_append_printf(text, "%s.%03dZ", seconds, (int)(ms % 1000));
}

char *time_range_format(struct time_range range)
{
    GString *text = g_string_new(NULL);

    append_time(text, range.from_ms);
    append_time(g_string_append_c(text, '/'), range.to_ms);
    return g_string_free(text, FALSE);
}
