// Tables of self and total amounts: by method, by line, by gem and by label.
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"
#include "format/text_limit.h"
#include "profile/changes.h"
#include "profile/tracks.h"

#define OPENING_ROWS       8
#define LEAST_OPENING_ROWS 3
#define LEAST_ROWS         5
// For the titles, the line about noise, the line about what is left, and the next prompt.
#define SPARE_LINES 4

struct summary {
    struct table table;
    const struct format_options *options;
    enum ranking_key key;
    struct ranker *ranker;
};

static bool add_to_text_limit(uint64_t *sum, const struct ranking *ranking, struct sink *sink)
{
    for (guint i = 0; i < ranking->ranks->len; i++) {
        const struct rank *rank = &g_array_index(ranking->ranks, struct rank, i);

        if (!text_limit_add(sum, TABLE_AMOUNTS_WIDTH + strlen(rank->name) + strlen(rank->file),
                            sink))
            return false;
    }
    return true;
}

// It comes last, so that the rows add up but the app's lines lead.
static void add_unranked(struct ranking *ranking)
{
    const struct rank rest = {.name = "(no line of the app's)",
                              .file = "",
                              .self = ranking->unranked,
                              .total = ranking->unranked};

    if (rest.self.now || rest.self.base)
        g_array_append_val(ranking->ranks, rest);
}

static void put_in_order(const struct summary *summary, struct ranking *ranking)
{
    const struct profile *profile = summary->table.profile;
    const bool by_total = summary->options->view.sort == SORT_TOTAL;

    if (by_total)
        ranking_sort_by_total(ranking);
    add_unranked(ranking);
    if (profile_is_comparison(profile))
        changes_set_noise_apart(ranking, profile, by_total);
}

// Of the table that comes next, if so many share the rest of the screen.
static guint limit_of(const struct summary *summary, guint tables)
{
    const struct format_options *options = summary->options;
    const unsigned left = options->rows - MIN(options->rows, summary->table.lines);

    if (options->view.limit || !options->rows)
        return options->view.limit ? options->view.limit : VIEW_NO_LIMIT;
    return MAX(left / tables, LEAST_ROWS + SPARE_LINES) - SPARE_LINES;
}

static void say_what_is_left(struct summary *summary, const struct ranking *ranking, guint limit)
{
    g_autofree char *text =
        g_strdup_printf("… and %u more; a limit of 0 shows all", ranking->ranks->len - limit);

    if (ranking->ranks->len > limit)
        table_write_text(&summary->table, text);
}

static bool has_values(const struct ranking *ranking)
{
    return ranking->ranks->len > 1 ||
           (ranking->ranks->len == 1 &&
            !g_str_equal(g_array_index(ranking->ranks, struct rank, 0).name, RANK_NO_VALUE));
}

static void write_label(struct table *table, const struct ranking *ranking, const char *key,
                        guint limit)
{
    g_autofree char *title = g_strconcat("By ", key, NULL);

    table_write_parts(table, ranking, title, limit);
}

static guint count_with_self(const struct ranking *ranking)
{
    guint count = 0;

    while (count < ranking->ranks->len &&
           g_array_index(ranking->ranks, struct rank, count).self.now)
        count++;
    return count;
}

// What a reader looks for first, which a table of methods buries under the framework's.
static void write_opening(struct summary *summary)
{
    struct table *table = &summary->table;
    const char *const keys[] = {profile_header(table->profile)->type->breakdown, "endpoint"};
    const unsigned screen = summary->options->rows;
    const guint rows = screen ? CLAMP(screen / 8, LEAST_OPENING_ROWS, OPENING_ROWS) : OPENING_ROWS;
    g_autoptr(ranker_t) ranker = ranker_new(table->profile, RANK_BY_APP_LINE);
    g_auto(ranking_t) lines = ranking_make(ranker, NULL);

    if (count_with_self(&lines)) {
        table_write_parts(table, &lines,
                          "Hottest lines of your app, with the library code that they call",
                          MIN(rows, count_with_self(&lines)));
        table_write_text(table, "");
    }
    for (size_t i = 0, shown = 0; i < G_N_ELEMENTS(keys); i++) {
        if (!keys[i] || (shown && screen && table->lines + rows + 2 > screen / 2))
            continue;

        g_auto(ranking_t) values = ranking_by_label(table->profile, keys[i]);
        if (has_values(&values)) {
            write_label(table, &values, keys[i], MAX(rows, LEAST_OPENING_ROWS + 1));
            table_write_text(table, "");
            shown++;
        }
    }
}

static void write_whole(struct summary *summary)
{
    struct table *table = &summary->table;
    const struct view *view = &summary->options->view;
    const bool is_default = summary->key == RANK_BY_METHOD && !view->sort;
    const bool is_comparison = profile_is_comparison(table->profile);
    g_auto(ranking_t) ranking = ranking_make(summary->ranker, NULL);
    uint64_t size = 0;

    if (!add_to_text_limit(&size, &ranking, table->sink))
        return;
    if (is_default && is_comparison)
        changes_put_causes_first(&ranking, summary->ranker, table->profile);
    else
        put_in_order(summary, &ranking);
    table_write_heading(table);
    table_write_text(table, "");
    if (is_default && !is_comparison && !view->limit)
        write_opening(summary);

    const guint limit = limit_of(summary, 1);
    table_write_ranking(table, &ranking, summary->key, limit);
    say_what_is_left(summary, &ranking, limit);
}

static void refuse_label(const struct profile *profile, const char *key, struct sink *sink)
{
    g_autoptr(const_labels) all = labels_get(NULL, 0);
    g_autoptr(GString) keys = g_string_new(NULL);

    for (size_t i = 0; i < profile_row_count(profile); i++) {
        g_autoptr(const_labels) before = all;

        all = labels_joined(before, profile_row(profile, i)->labels);
    }
    for (size_t i = 0; i < all->count; i++) {
        if (!g_str_equal(all->items[i].key, PROFILE_BASE_LABEL))
            text_append_printable(g_string_append(keys, keys->len ? ", " : ""), all->items[i].key);
    }
    g_set_error(&sink->error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                "no sample has the label '%s'; they have: %s", key, keys->len ? keys->str : "none");
}

static void write_by_label(struct summary *summary)
{
    struct table *table = &summary->table;
    const char *key = summary->options->view.by;
    g_auto(ranking_t) ranking = ranking_by_label(table->profile, key);

    if (ranking.ranks->len && !has_values(&ranking)) {
        refuse_label(table->profile, key, table->sink);
        return;
    }
    put_in_order(summary, &ranking);
    table_write_heading(table);
    table_write_text(table, "");

    const guint limit = limit_of(summary, 1);
    write_label(table, &ranking, key, limit);
    say_what_is_left(summary, &ranking, limit);
}

static struct ranking rank_track(struct ranker *ranker, const struct track *track)
{
    return ranking_make(
        ranker, &(struct row_list){(const uint32_t *)track->indexes->data, track->indexes->len});
}

// Each thread is ranked twice, since keeping all the rankings would take as much as their text.
static void write_threads(struct summary *summary)
{
    struct table *table = &summary->table;
    g_autoptr(GPtrArray) tracks = tracks_by_row(table->profile);
    uint64_t size = 0;

    for (guint i = 0; i < tracks->len; i++) {
        g_auto(ranking_t) ranking = rank_track(summary->ranker, tracks->pdata[i]);

        if (!add_to_text_limit(&size, &ranking, table->sink))
            return;
    }
    table_write_heading(table);
    for (guint i = 0; i < tracks->len && sink_drain(table->sink); i++) {
        const struct track *track = tracks->pdata[i];
        g_auto(ranking_t) ranking = rank_track(summary->ranker, track);
        g_autofree char *name = track_name(track);
        g_autofree char *amount = (track->is_base ? amounts_format_base : amounts_format_now)(
            &ranking.sum, table->profile);
        g_autofree char *title = g_strdup_printf("Thread %s: %s", name, amount);

        if (summary->options->view.sort == SORT_TOTAL)
            ranking_sort_by_total(&ranking);
        add_unranked(&ranking);
        table_write_text(table, "");
        table_write_text(table, title);

        const guint limit = limit_of(summary, tracks->len - i);
        table_write_ranking(table, &ranking, summary->key, limit);
        say_what_is_left(summary, &ranking, limit);
    }
}

static void write_summary(const struct profile *profile, const struct format_options *options,
                          enum ranking_key key, struct sink *sink)
{
    g_autoptr(ranker_t) ranker = *options->view.by ? NULL : ranker_new(profile, key);
    struct summary summary = {
        {.profile = profile, .sink = sink, .columns = options->columns}, options, key, ranker};

    // An editor can open a whole path, so summary-by-line keeps those where there is room.
    if (ranker && key != RANK_BY_GEM && (key != RANK_BY_LINE || options->columns))
        table_shorten_paths(&summary.table);
    (!ranker ? write_by_label : options->view.by_thread ? write_threads : write_whole)(&summary);
    table_clear(&summary.table);
}

void summary_write(const struct profile *profile, const struct format_options *options,
                   struct sink *sink)
{
    write_summary(profile, options, RANK_BY_METHOD, sink);
}

void summary_by_line_write(const struct profile *profile, const struct format_options *options,
                           struct sink *sink)
{
    write_summary(profile, options, RANK_BY_LINE, sink);
}

void summary_by_gem_write(const struct profile *profile, const struct format_options *options,
                          struct sink *sink)
{
    write_summary(profile, options, RANK_BY_GEM, sink);
}

void app_lines_write(const struct profile *profile, const struct format_options *options,
                     struct sink *sink)
{
    write_summary(profile, options, RANK_BY_APP_LINE, sink);
}
