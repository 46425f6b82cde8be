// Tables of self and total amounts: by method, by line and by gem.
#include "base/text.h"
#include "format/encoders.h"
#include "format/table.h"
#include "profile/tracks.h"

static void append_table(GString *text, const struct profile *profile, enum ranking_key key,
                         const GArray *rows)
{
    g_auto(ranking_t) ranking = ranking_make(profile, key, rows);

    table_append_ranking(text, profile, &ranking, key, G_MAXUINT);
}

static void append_threads(GString *text, const struct profile *profile, enum ranking_key key)
{
    g_autoptr(GPtrArray) tracks = tracks_by_row(profile);

    for (guint i = 0; i < tracks->len; i++) {
        const struct track *track = tracks->pdata[i];
        g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        struct amounts sum = {0};

        for (guint j = 0; j < track->events->len; j++) {
            const uint32_t row = g_array_index(track->events, struct profile_event, j).row;
            g_array_append_val(rows, row);
            amounts_add_row(&sum, profile_row(profile, row));
        }

        g_autofree char *amount = (track->is_base ? amounts_format_base : amounts_format_now)(
            &sum, profile_header(profile)->type);
        text_append_printable(g_string_append(text, "\nThread "), track->name);
        g_string_append_printf(text, ": %s\n", amount);
        append_table(text, profile, key, rows);
    }
}

static GBytes *encode(const struct profile *profile, const struct format_options *options,
                      enum ranking_key key)
{
    GString *text = g_string_new(NULL);

    table_append_heading(text, profile);
    if (options->by_thread)
        append_threads(text, profile, key);
    else
        append_table(g_string_append_c(text, '\n'), profile, key, NULL);
    return g_string_free_to_bytes(text);
}

GBytes *summary_encode(const struct profile *profile, const struct format_options *options)
{
    return encode(profile, options, RANK_BY_METHOD);
}

GBytes *summary_by_line_encode(const struct profile *profile, const struct format_options *options)
{
    return encode(profile, options, RANK_BY_LINE);
}

GBytes *summary_by_gem_encode(const struct profile *profile, const struct format_options *options)
{
    return encode(profile, options, RANK_BY_GEM);
}
