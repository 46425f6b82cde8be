#include "format/table.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/path_ends.h"

#define MAX_NAME_WIDTH 56 // longer names push their place to the right
#define LEAST_WIDTH    4  // of a text that is cut
#define ROOM_FOR_TWO   24 // a name and a place
#define SHORT_PATH     32
#define GAP            2
#define NOISE_TITLE    "Within sampling noise:"

void table_shorten_paths(struct table *table)
{
    const struct stack_tree *stacks = profile_stacks(table->profile);
    g_autofree const struct function **methods = methods_of_stacks(table->profile);
    g_autoptr(GHashTable) met = g_hash_table_new(NULL, NULL);

    table->path_ends = path_ends_new();
    for (uint32_t id = 1; id < stack_tree_size(stacks); id++) {
        if (g_hash_table_add(met, (void *)methods[id]))
            path_ends_add(table->path_ends, methods[id]->file);
    }
}

void table_clear(struct table *table)
{
    g_clear_pointer(&table->path_ends, g_hash_table_unref);
}

static bool is_narrow(const struct table *table)
{
    return table->columns && table->columns < TABLE_WIDE;
}

static bool is_tiny(const struct table *table)
{
    return table->columns && table->columns < TABLE_NARROW;
}

static void end_line(struct table *table)
{
    g_string_append_c(table->sink->text, '\n');
    table->lines++;
}

void table_write_text(struct table *table, const char *text)
{
    g_autofree char *printable = text_printable(text);
    const size_t room = MAX(table->columns, LEAST_WIDTH);

    for (const char *rest = printable;;) {
        // Copying all of the rest for each line would take the square of a long text.
        const char *end = NULL;
        g_utf8_validate_len(rest, strnlen(rest, table->columns ? 8 * room : SIZE_MAX / 2), &end);
        g_autofree char *line = g_strndup(rest, (size_t)(end - rest));

        if (table->columns)
            text_cut_to_width(line, room);

        char *space = rest[strlen(line)] ? strrchr(line, ' ') : NULL;
        if (space && space > line)
            *space = '\0';
        g_string_append(table->sink->text, line);
        end_line(table);
        rest += strlen(line);
        rest += strspn(rest, " ");
        if (!*rest)
            return;
    }
}

void table_write_heading(struct table *table)
{
    const struct profile *profile = table->profile;
    const struct profile_header *header = profile_header(profile);
    const GPtrArray *comments = profile_comments(profile);
    g_autofree char *title = profile_describe(profile);
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(header->time_ns / NS_PER_SECOND);
    g_autofree char *time = header->time_ns && start ? g_date_time_format_iso8601(start) : NULL;
    g_autofree char *first = g_strconcat(title, time ? ", from " : NULL, time, NULL);

    table_write_text(table, first);
    if (profile_terms(profile)->verdict)
        table_write_text(table, profile_terms(profile)->verdict);
    for (guint i = 0; i < comments->len; i++) {
        g_autofree char *note = g_strconcat("Note: ", comments->pdata[i], NULL);

        table_write_text(table, note);
    }
}

static bool has_jit_column(const struct profile *profile)
{
    return profile_header(profile)->type->is_cpu_time && !profile_is_comparison(profile) &&
           profile_row_count(profile) > 0 && labels_find(profile_row(profile, 0)->labels, "mode");
}

size_t table_append_titles(const struct table *table)
{
    GString *text = table->sink->text;
    const size_t start = text->len;

    if (profile_is_comparison(table->profile) && is_tiny(table))
        g_string_append_printf(text, "%9s %9s  ", "Self chg.", "Tot. chg.");
    else if (is_tiny(table))
        g_string_append_printf(text, "%6s %6s  ", "Self%", "Total%");
    else if (profile_is_comparison(table->profile) && is_narrow(table))
        g_string_append_printf(text, "%9s %9s %9s  ", "Self chg.", "Tot. chg.", "Tot. base");
    else if (profile_is_comparison(table->profile))
        g_string_append_printf(text, "%11s %11s %11s %11s %11s %11s  ", "Self change", "Base",
                               "Now", "Tot. change", "Base", "Now");
    else if (is_narrow(table))
        g_string_append_printf(text, "%9s %6s %6s  ", "Self", "Self%", "Total%");
    else
        g_string_append_printf(text, "%11s %6s %11s %6s %s ", "Self", "Self%", "Total", "Total%",
                               has_jit_column(table->profile) ? " JIT " : "");
    return text->len - start;
}

// Takes the cell.
static void append_cell(const struct table *table, char *cell)
{
    g_string_append_printf(table->sink->text, "%*s ", is_narrow(table) ? 9 : 11, cell);
    g_free(cell);
}

static void append_share(const struct table *table, const struct amounts *amounts,
                         const struct amounts *sum)
{
    g_autofree char *percent = amounts_format_percent(amounts, sum->now, 1);

    g_string_append_printf(table->sink->text, "%5s%% ", percent);
}

static void append_columns(const struct table *table, const struct amounts *amounts,
                           const struct amounts *sum)
{
    const struct profile *profile = table->profile;

    if (profile_is_comparison(profile)) {
        append_cell(table, amounts_format_change(amounts, profile));
        if (is_tiny(table))
            return;
        append_cell(table, amounts_format_base(amounts, profile));
    }
    append_cell(table, amounts_format_now(amounts, profile));
    if (!profile_is_comparison(profile))
        append_share(table, amounts, sum);
}

static void append_jit(GString *text, const struct amounts *self)
{
    const int64_t with_jit = self->now - self->without_jit;

    if (with_jit > 0 && (self->compiled > 0 || self->not_compiled > 0))
        g_string_append_printf(text, "%3.0f%% ", 100 * (double)self->compiled / (double)with_jit);
    else
        g_string_append(text, self->now > 0 && with_jit == 0 ? " off " : "   - ");
}

size_t table_append_amounts(const struct table *table, const struct amounts *self,
                            const struct amounts *total, const struct amounts *sum)
{
    const struct profile *profile = table->profile;
    GString *text = table->sink->text;
    const size_t start = text->len;

    if (!is_narrow(table)) {
        append_columns(table, self, sum);
        append_columns(table, total, sum);
        if (has_jit_column(profile))
            append_jit(text, self);
    } else if (profile_is_comparison(profile)) {
        append_cell(table, amounts_format_change(self, profile));
        append_cell(table, amounts_format_change(total, profile));
        if (!is_tiny(table))
            append_cell(table, amounts_format_base(total, profile));
    } else {
        (is_tiny(table) ? append_share : append_columns)(table, self, sum);
        append_share(table, total, sum);
    }
    g_string_append_c(text, ' ');
    return text->len - start;
}

void table_append_place(GString *text, const char *file, int32_t line)
{
    text_append_printable(text, file);
    if (line != FRAME_NO_LINE)
        g_string_append_printf(text, ":%d", line);
}

static char *place_of(const struct table *table, const struct rank *rank)
{
    const bool is_whole =
        !table->path_ends || (!is_narrow(table) && strlen(rank->file) <= SHORT_PATH);
    GString *place = g_string_new(NULL);

    if (*rank->file)
        table_append_place(
            place,
            is_whole ? rank->file
                     : path_ends_shortest(table->path_ends, rank->file, is_narrow(table) ? 1 : 3),
            rank->line);
    return g_string_free(place, FALSE);
}

// The second keeps up to two fifths of the room, and the first what is left. With too little for
// both to be read, the first has it all.
static void end_with(struct table *table, size_t used, const char *first, size_t first_width,
                     const char *second)
{
    const size_t room =
        table->columns ? MAX(table->columns, used + LEAST_WIDTH) - used : SIZE_MAX / 2;
    const size_t kept = *second && room >= ROOM_FOR_TWO && !is_tiny(table)
                            ? MIN(text_width(second), room / 5 * 2) + GAP
                            : 0;
    g_autofree char *left = text_keep_end(first, room - kept);
    const size_t column = MAX(MIN(first_width, room - kept), text_width(left)) + GAP;

    g_string_append(table->sink->text, left);
    if (kept) {
        g_autofree char *right = text_keep_end(second, room - column);

        g_string_append_printf(table->sink->text, "%*s%s", (int)(column - text_width(left)), "",
                               right);
    }
    end_line(table);
}

void table_end_row(struct table *table, size_t used, const struct rank *rank, size_t name_width)
{
    g_autofree char *name = text_printable(rank->name);
    g_autofree char *place = place_of(table, rank);

    end_with(table, used, name, name_width, place);
}

static const struct rank *rank_at(const struct ranking *ranking, guint index)
{
    return &g_array_index(ranking->ranks, struct rank, index);
}

// It leaves the places their part of a terminal, so that they line up.
static size_t name_width(const struct table *table, const struct ranking *ranking, guint count,
                         size_t used)
{
    const size_t most = table->columns > used
                            ? MIN((table->columns - used) / 5 * 3 - 1, MAX_NAME_WIDTH)
                            : MAX_NAME_WIDTH;
    size_t width = sizeof("Method");

    for (guint i = 0; i < count; i++) {
        g_autofree char *name = text_printable(rank_at(ranking, i)->name);
        const size_t own = text_width(name);

        width = MAX(width, own <= most ? own : table->columns ? most : 0);
    }
    return width;
}

static void mark_noise(struct table *table, const struct ranking *ranking, guint index)
{
    if (rank_at(ranking, index)->is_noise && (!index || !rank_at(ranking, index - 1)->is_noise))
        table_write_text(table, index ? NOISE_TITLE : "No change stands out. " NOISE_TITLE);
}

void table_write_ranking(struct table *table, const struct ranking *ranking, enum ranking_key key,
                         guint limit)
{
    const guint count = MIN(limit, ranking->ranks->len);
    const size_t used = table_append_titles(table);
    const size_t width = name_width(table, ranking, count, used);
    const bool has_only_places = is_tiny(table) && key != RANK_BY_METHOD;

    if (key == RANK_BY_GEM)
        end_with(table, used, "Gem", 0, "");
    else if (has_only_places)
        end_with(table, used, "Line", 0, "");
    else
        end_with(table, used, "Method", width, key == RANK_BY_METHOD ? "Location" : "Line");
    for (guint i = 0; i < count && sink_drain(table->sink); i++) {
        const struct rank *rank = rank_at(ranking, i);
        g_autofree char *place = has_only_places && *rank->file ? place_of(table, rank) : NULL;

        mark_noise(table, ranking, i);

        const size_t start = table_append_amounts(table, &rank->self, &rank->total, &ranking->sum);
        if (place)
            end_with(table, start, place, 0, "");
        else
            table_end_row(table, start, rank, width);
    }
}

void table_write_parts(struct table *table, const struct ranking *ranking, const char *title,
                       guint limit)
{
    const guint count = MIN(limit, ranking->ranks->len);
    GString *text = table->sink->text;
    size_t width = 0;

    for (guint i = 0; i < count; i++) {
        g_autofree char *place = place_of(table, rank_at(ranking, i));

        width = MAX(width, MIN(text_width(place), MAX_NAME_WIDTH));
    }
    table_write_text(table, title);
    if (profile_is_comparison(table->profile)) {
        append_cell(table, g_strdup("Change"));
        if (!is_tiny(table)) {
            append_cell(table, g_strdup("Base"));
            append_cell(table, g_strdup("Now"));
        }
        g_string_truncate(text, text->len - 1);
        end_line(table);
    }
    for (guint i = 0; i < count && sink_drain(table->sink); i++) {
        const struct rank *rank = rank_at(ranking, i);
        g_autofree char *name = text_printable(rank->name);
        g_autofree char *place = place_of(table, rank);

        mark_noise(table, ranking, i);

        const size_t start = text->len;
        append_columns(table, &rank->self, &ranking->sum);
        g_string_append_c(text, ' ');
        end_with(table, text->len - start, *place ? place : name, width, *place ? name : "");
    }
}
