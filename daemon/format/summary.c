// Tables of self and total amounts: by method, by line and by gem.
#include <string.h>

#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"
#include "format/text_limit.h"
#include "profile/tracks.h"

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

static void write_whole(const struct profile *profile, struct ranker *ranker, enum ranking_key key,
                        struct sink *sink)
{
    g_auto(ranking_t) ranking = ranking_make(ranker, NULL);
    uint64_t size = 0;

    if (!add_to_text_limit(&size, &ranking, sink))
        return;
    table_append_heading(sink->text, profile);
    g_string_append_c(sink->text, '\n');
    table_write_ranking(sink, profile, &ranking, key, G_MAXUINT);
}

static struct ranking rank_track(struct ranker *ranker, const struct track *track)
{
    return ranking_make(
        ranker, &(struct row_list){(const uint32_t *)track->indexes->data, track->indexes->len});
}

// Each thread is ranked twice, since keeping all the rankings would take as much as their text.
static void write_threads(const struct profile *profile, struct ranker *ranker,
                          enum ranking_key key, struct sink *sink)
{
    g_autoptr(GPtrArray) tracks = tracks_by_row(profile);
    uint64_t size = 0;

    for (guint i = 0; i < tracks->len; i++) {
        g_auto(ranking_t) ranking = rank_track(ranker, tracks->pdata[i]);

        if (!add_to_text_limit(&size, &ranking, sink))
            return;
    }
    table_append_heading(sink->text, profile);
    for (guint i = 0; i < tracks->len && sink_drain(sink); i++) {
        const struct track *track = tracks->pdata[i];
        g_auto(ranking_t) ranking = rank_track(ranker, track);
        g_autofree char *name = track_name(track);
        g_autofree char *amount = (track->is_base ? amounts_format_base : amounts_format_now)(
            &ranking.sum, profile_header(profile)->type);

        text_append_printable(g_string_append(sink->text, "\nThread "), name);
        g_string_append_printf(sink->text, ": %s\n", amount);
        table_write_ranking(sink, profile, &ranking, key, G_MAXUINT);
    }
}

static void write_summary(const struct profile *profile, const struct format_options *options,
                          enum ranking_key key, struct sink *sink)
{
    g_autoptr(ranker_t) ranker = ranker_new(profile, key);

    (options->by_thread ? write_threads : write_whole)(profile, ranker, key, sink);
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
