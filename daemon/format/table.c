#include "format/table.h"

#include "base/clock.h"
#include "base/text.h"

#define MAX_NAME_WIDTH 56 // longer names push their place to the right

void table_append_heading(GString *text, const struct profile *profile)
{
    const struct profile_header *header = profile_header(profile);
    const GPtrArray *comments = profile_comments(profile);
    g_autofree char *title = profile_describe(profile);
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(header->time_ns / NS_PER_SECOND);
    g_autofree char *time = header->time_ns && start ? g_date_time_format_iso8601(start) : NULL;

    text_append_printable(text, title);
    g_string_append_printf(text, "%s%s\n", time ? ", from " : "", time ? time : "");
    for (guint i = 0; i < comments->len; i++) {
        text_append_printable(g_string_append(text, "Note: "), comments->pdata[i]);
        g_string_append_c(text, '\n');
    }
}

static bool has_jit_column(const struct profile *profile)
{
    return profile_header(profile)->type->is_cpu_time && !profile_is_comparison(profile) &&
           profile_row_count(profile) > 0 && labels_find(profile_row(profile, 0)->labels, "mode");
}

void table_append_titles(GString *text, const struct profile *profile)
{
    if (profile_is_comparison(profile))
        g_string_append_printf(text, "%11s %11s %11s %11s %11s %11s  ", "Self change", "Base",
                               "Now", "Tot. change", "Base", "Now");
    else
        g_string_append_printf(text, "%11s %6s %11s %6s %s ", "Self", "Self%", "Total", "Total%",
                               has_jit_column(profile) ? " JIT " : "");
}

static void append_columns(GString *text, const struct profile *profile,
                           const struct amounts *amounts, const struct amounts *sum)
{
    const struct profile_type *type = profile_header(profile)->type;
    g_autofree char *now = amounts_format_now(amounts, type);

    if (profile_is_comparison(profile)) {
        g_autofree char *change = amounts_format_change(amounts, type);
        g_autofree char *base = amounts_format_base(amounts, type);
        g_string_append_printf(text, "%11s %11s %11s ", change, base, now);
    } else {
        g_autofree char *percent = amounts_format_percent(amounts, sum->now, 1);
        g_string_append_printf(text, "%11s %5s%% ", now, percent);
    }
}

static void append_jit(GString *text, const struct amounts *self)
{
    const int64_t with_jit = self->now - self->without_jit;

    if (with_jit > 0 && (self->compiled > 0 || self->not_compiled > 0))
        g_string_append_printf(text, "%3.0f%% ", 100 * (double)self->compiled / (double)with_jit);
    else
        g_string_append(text, self->now > 0 && with_jit == 0 ? " off " : "   - ");
}

void table_append_amounts(GString *text, const struct profile *profile, const struct amounts *self,
                          const struct amounts *total, const struct amounts *sum)
{
    append_columns(text, profile, self, sum);
    append_columns(text, profile, total, sum);
    if (has_jit_column(profile))
        append_jit(text, self);
    g_string_append_c(text, ' ');
}

void table_append_place(GString *text, const char *file, int32_t line)
{
    text_append_printable(text, file);
    if (line != FRAME_NO_LINE)
        g_string_append_printf(text, ":%d", line);
}

static size_t name_width(const struct ranking *ranking, guint count)
{
    size_t width = sizeof("Method");

    for (guint i = 0; i < count; i++) {
        g_autofree char *name = text_printable(g_array_index(ranking->ranks, struct rank, i).name);
        const size_t own = text_width(name);
        width = own <= MAX_NAME_WIDTH ? MAX(width, own) : width;
    }
    return width;
}

void table_write_ranking(struct sink *sink, const struct profile *profile,
                         const struct ranking *ranking, enum ranking_key key, guint limit)
{
    GString *text = sink->text;
    const guint count = MIN(limit, ranking->ranks->len);
    const size_t width = name_width(ranking, count);

    table_append_titles(text, profile);
    if (key == RANK_BY_GEM)
        g_string_append(text, "Gem\n");
    else
        g_string_append_printf(text, "%-*s  %s\n", (int)width, "Method",
                               key == RANK_BY_LINE ? "Line" : "Location");
    for (guint i = 0; i < count && sink_drain(sink); i++) {
        const struct rank *rank = &g_array_index(ranking->ranks, struct rank, i);
        g_autofree char *name = text_printable(rank->name);

        table_append_amounts(text, profile, &rank->self, &rank->total, &ranking->sum);
        g_string_append(text, name);
        if (*rank->file) {
            g_string_append_printf(text, "%*s", (int)(width - MIN(text_width(name), width) + 2),
                                   "");
            table_append_place(text, rank->file, rank->line);
        }
        g_string_append_c(text, '\n');
    }
}
