#include "store/history.h"

#include "base/clock.h"
#include "base/memory_budget.h"
#include "collect/windows.h"
#include "store/digest.h"
#include "store/plan.h"

// A file may be deleted or found damaged after it was listed. A new plan then has others to stand
// in for it, which may be of each grain.
#define MAX_PLANS (GRAIN_COUNT + 1)

#define NEARLY_WHOLE 0.95

// The windows so far and the open one, with none missing or in both.
typedef struct history_view {
    struct store *store;
    enum profile_kind kind;
    GArray *segments;
    GArray *waiting;      // of struct window_file
    struct profile *open; // NULL if that kind is not on
    struct memory_claim claim;
} history_view_t;

static void history_view_clear(struct history_view *view)
{
    g_array_unref(view->segments);
    g_array_unref(view->waiting);
    profile_free(view->open);
    memory_claim_clear(&view->claim);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(history_view_t, history_view_clear)

static void list_segments(void *data)
{
    struct history_view *view = data;

    view->segments = store_list(view->store, view->waiting);
}

static struct history_view take_view(const struct history *history, enum profile_kind kind)
{
    struct history_view view = {
        .store = history->store, .kind = kind, .waiting = window_files_new()};
    struct profile *open = windows_peek(history->windows, kind, list_segments, &view);

    view.open = open;
    return view;
}

static bool touches(const struct segment *segment, enum profile_kind kind, struct time_range range)
{
    return segment->kind == kind && segment->to_ms > range.from_ms &&
           segment->from_ms < range.to_ms;
}

static void add_parts(const struct history_view *view, struct time_range range, bool finest,
                      GPtrArray *parts)
{
    g_autoptr(GArray) plan =
        plan_reading(view->segments, view->kind, range.from_ms, range.to_ms, finest);

    for (guint i = 0; i < plan->len; i++)
        g_ptr_array_add(parts, part_of_file(store_archive(view->store),
                                            &g_array_index(plan, struct segment, i)));
    for (guint i = 0; i < view->waiting->len; i++) {
        const struct window_file *file = &g_array_index(view->waiting, struct window_file, i);

        if (!touches(&file->segment, view->kind, range))
            continue;

        struct part *part = part_of_content(file->content);
        part->segment = file->segment;
        g_ptr_array_add(parts, part);
    }
    if (!view->open)
        return;

    const struct segment open = segment_of_window(profile_header(view->open));
    if (touches(&open, view->kind, range))
        g_ptr_array_add(parts, part_of_profile(view->open));
}

bool history_keeps(const struct history *history, enum profile_kind kind)
{
    g_autoptr(GArray) all = archive_list(store_archive(history->store));
    g_autoptr(GArray) plan = plan_reading(all, kind, 0, INT64_MAX, false);

    return plan->len > 0 || windows_have(history->windows, kind);
}

static bool has_base(const struct history_query *query)
{
    return query->base.from_ms < query->base.to_ms;
}

static bool lies_across(const struct part *part, struct time_range own, struct time_range other)
{
    const struct segment *file = &part->segment;
    const int64_t inside_ms = MIN(file->to_ms, own.to_ms) - MAX(file->from_ms, own.from_ms);

    return file->from_ms < other.to_ms && other.from_ms < file->to_ms &&
           (double)inside_ms < NEARLY_WHOLE * (double)(file->to_ms - file->from_ms);
}

// Ranges before and after a change would share the file that it happened in, and so differ less.
// A side keeps such a file only if it has no other.
static void keep_sides_apart(const struct history_query *query, GPtrArray *parts)
{
    guint counts[2] = {0};

    if (query->live ||
        (query->base.from_ms < query->range.to_ms && query->range.from_ms < query->base.to_ms))
        return;
    for (guint i = 0; i < parts->len; i++)
        counts[((const struct part *)parts->pdata[i])->is_base]++;
    for (guint i = parts->len; i-- > 0;) {
        const struct part *part = parts->pdata[i];

        if (counts[part->is_base] > 1 &&
            (part->is_base ? lies_across(part, query->base, query->range)
                           : lies_across(part, query->range, query->base))) {
            counts[part->is_base]--;
            g_ptr_array_remove_index(parts, i);
        }
    }
}

static GPtrArray *find_parts(const struct history_view *view, const struct history_query *query)
{
    GPtrArray *parts = parts_new();

    if (query->live)
        g_ptr_array_add(parts, part_of_profile(query->live));
    else
        add_parts(view, query->range, false, parts);

    const guint own = parts->len;
    if (has_base(query))
        add_parts(view, query->base, false, parts);
    for (guint i = own; i < parts->len; i++)
        ((struct part *)parts->pdata[i])->is_base = true;
    if (has_base(query))
        keep_sides_apart(query, parts);
    return parts;
}

static struct history_coverage coverage_of(const GPtrArray *parts)
{
    struct history_coverage coverage = {0};

    for (guint i = 0; i < parts->len; i++) {
        const struct part *part = parts->pdata[i];
        struct time_range *range = part->is_base ? &coverage.base : &coverage.range;

        if (part->fault)
            continue;
        range->from_ms =
            range->to_ms ? MIN(range->from_ms, part->segment.from_ms) : part->segment.from_ms;
        range->to_ms = MAX(range->to_ms, part->segment.to_ms);
        *(part->is_base ? &coverage.base_ms : &coverage.range_ms) +=
            part->header.duration_ns / NS_PER_MS;
    }
    return coverage;
}

static void mention_damage(const struct history_view *view, struct time_range range,
                           const char *prefix, struct profile *profile)
{
    guint count = 0;

    for (guint i = 0; i < view->segments->len; i++) {
        const struct segment *segment = &g_array_index(view->segments, struct segment, i);
        count += segment->is_damaged && touches(segment, view->kind, range);
    }
    if (count)
        profile_add_comment(profile, "%sdamaged history files in this range are left out: %u",
                            prefix, count);
}

// A day's hours have many times its detail, and are kept as long.
static void leave_out_days(GArray *segments)
{
    for (guint i = segments->len; i-- > 0;) {
        if (g_array_index(segments, struct segment, i).grain == GRAIN_1D)
            g_array_remove_index(segments, i);
    }
}

// NULL, without an error, if a new plan may do better.
static struct profile *try_reading(struct history *history, const struct history_query *query,
                                   bool may_give_up, struct history_coverage *covered,
                                   GError **error)
{
    const struct reading reading = {query->type,       query->filter, query->miss,
                                    query->label_use,  query->cancel, query->encoder,
                                    query->base_filter};
    g_auto(history_view_t) view = take_view(history, query->type->kind);

    if (view.open &&
        !memory_claim_extend(&view.claim, (int64_t)profile_memory(view.open), 0, error))
        return NULL;
    if (reading_needs_detail(&reading))
        leave_out_days(view.segments);

    g_autoptr(GPtrArray) parts = find_parts(&view, query);
    struct store_faults *faults = store_faults(history->store);

    if (faults_note_parts(faults, parts) && may_give_up)
        return NULL;

    g_autoptr(profile_t) profile = reading_make(parts, &reading, error);
    const bool has_faults = faults_note_parts(faults, parts);
    if (!profile || (has_faults && may_give_up))
        return NULL;
    if (has_faults)
        profile_add_comment(profile, "some history files in this range could not be read");
    *covered = coverage_of(parts);
    profile_adopt_period(profile, query->type->is_periodic ? history->period_ns : 1);
    if (!covered->range.to_ms)
        profile_set_window(profile, query->range.from_ms * NS_PER_MS, 0);
    if (!query->live)
        mention_damage(&view, query->range, "", profile);
    if (has_base(query)) {
        mention_damage(&view, query->base, READING_BASE_PREFIX, profile);
        profile_mark_comparison(profile);
    }
    return g_steal_pointer(&profile);
}

struct profile *history_read(struct history *history, const struct history_query *query,
                             struct history_coverage *covered, GError **error)
{
    struct profile *profile = NULL;
    GError *failure = NULL;

    for (int plans = 1; !profile && !failure; plans++)
        profile = try_reading(history, query, plans < MAX_PLANS, covered, &failure);
    if (failure)
        g_propagate_error(error, failure);
    return profile;
}

static void point_clear(void *item)
{
    g_clear_pointer(&((struct history_point *)item)->totals, g_array_unref);
}

// A file's own digest is of all its rows. NULL with the part's `fault` set, or with an error.
static GArray *digest_of(struct part *part, const struct reading *reading, GError **error)
{
    if (!reading->filter || !label_filter_count(reading->filter))
        return part_digest(part);

    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    g_ptr_array_add(parts, part);

    g_autoptr(profile_t) profile = reading_make(parts, reading, error);
    return profile && !part->fault ? digest_make(profile_rows(profile)) : NULL;
}

// NULL, without an error, if a new plan may do better.
static GArray *try_timeline(struct history *history, struct time_range range,
                            const struct reading *reading, bool may_give_up, GError **error)
{
    g_auto(history_view_t) view = take_view(history, PROFILE_CPU);
    g_autoptr(GPtrArray) parts = parts_new();
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(struct history_point));

    g_array_set_clear_func(points, point_clear);
    add_parts(&view, range, true, parts);
    g_array_set_size(points, parts->len);
    // The open window is the last, and its copy is too large to keep while the disk is read.
    for (guint i = parts->len; i-- > 0;) {
        struct part *part = parts->pdata[i];

        g_array_index(points, struct history_point, i) = (struct history_point){
            {part->segment.from_ms, part->segment.to_ms}, digest_of(part, reading, error)};
        if (*error)
            return NULL;
        g_clear_pointer(&view.open, profile_free);
        if (!g_array_index(points, struct history_point, i).totals)
            g_array_remove_index(points, i);
    }
    return faults_note_parts(store_faults(history->store), parts) && may_give_up
               ? NULL
               : g_steal_pointer(&points);
}

GArray *history_timeline(struct history *history, struct time_range range,
                         const struct label_filter *filter, struct cancel cancel, GError **error)
{
    const struct reading reading = {&profile_types[PROFILE_CPU], filter,
                                    .label_use = LABEL_USE_HIDDEN, .cancel = cancel};
    GArray *points = NULL;
    GError *failure = NULL;

    for (int plans = 1; !points && !failure; plans++)
        points = try_timeline(history, range, &reading, plans < MAX_PLANS, &failure);
    if (failure)
        g_propagate_error(error, failure);
    return points;
}

// It frees the record, which may be NULL.
static bool hand_on(enum record_kind kind, const struct segment *window, void *record,
                    const struct record_visitor *visitor, GError **error)
{
    const struct time_range range = {window->from_ms, window->to_ms};
    const bool is_taken = !record || visitor->take(visitor->data, range, record, error);

    g_clear_pointer(&record, record_types[kind]->destroy);
    return is_taken && cancel_check(visitor->cancel, error);
}

// `*has_faults` says whether a new plan may do better.
static bool try_visiting(struct history *history, enum record_kind kind, struct time_range range,
                         const struct record_visitor *visitor, bool *has_faults, GError **error)
{
    g_auto(history_view_t)
        view = {.store = history->store, .kind = RECORD_FILE_KIND, .waiting = window_files_new()};
    struct open_record open = windows_peek_record(history->windows, kind, list_segments, &view);
    const struct segment present = {view.kind, .from_ms = open.from_ms, .to_ms = open.to_ms};
    g_autoptr(GPtrArray) parts = parts_new();
    bool is_taken = true;

    add_parts(&view, range, visitor->wants_finest, parts);
    visitor->start(visitor->data);
    for (guint i = 0; is_taken && i < parts->len; i++) {
        struct part *part = parts->pdata[i];

        is_taken = hand_on(kind, &part->segment, part_record(part, kind, NULL), visitor, error);
    }
    *has_faults = faults_note_parts(store_faults(history->store), parts);
    if (is_taken && touches(&present, view.kind, range))
        return hand_on(kind, &present, open.record, visitor, error);
    g_clear_pointer(&open.record, record_types[kind]->destroy);
    return is_taken;
}

bool history_visit_records(struct history *history, enum record_kind kind, struct time_range range,
                           const struct record_visitor *visitor, GError **error)
{
    bool has_faults = true;

    for (int plans = 0; has_faults && plans < MAX_PLANS; plans++) {
        if (!try_visiting(history, kind, range, visitor, &has_faults, error))
            return false;
    }
    return true;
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
