#include "format/format.h"

#include <string.h>

#include "base/error.h"
#include "format/encoders.h"

#define EXTENSIONS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PLAIN_TEXT      "text/plain; charset=utf-8"
#define FOR_PEOPLE      .is_for_people = true, .holds_comments = true
#define TABLES          FOR_PEOPLE, .has_tables = true, .has_limit = true
#define NO_WIDTH        "are left out of the widths, and count in the figures"

// For compression, a regular expression, the deepest stack, and chunks on their way.
#define FIXED_MEMORY (INT64_C(1) << 20)

// test/unit/encoder_memory_test.c holds each encoder to its `memory`.
// clang-format off
static const struct format formats[] = {
    {"pprof",           EXTENSIONS(".pprof", ".pb.gz", ".pb", ".prof"), "application/octet-stream",
     .encode = pprof_write, .shows_labels = true, .is_binary = true, .holds_comments = true,
     .memory = {20, 8, 0, 48, 176, 256}},
    {"collapsed",       EXTENSIONS(".collapsed", ".folded"),            PLAIN_TEXT,
     .encode = collapsed_write,
     .on_decreases = "keep their sign, and flamegraph.pl leaves such lines out",
     .memory = {64, 0, 0, 0, 256, 0}},
    {"flamegraph",      EXTENSIONS(".svg"),                             "image/svg+xml",
     .encode = flamegraph_write, FOR_PEOPLE, .on_decreases = NO_WIDTH,
     .memory = {84, 120, 0, 0, 576, 96}},
    {"speedscope",      EXTENSIONS(".speedscope.json", ".json"),        "application/json",
     .encode = speedscope_write, .shows_labels = true, .uses_timeline = true,
     .on_decreases = "are set apart, in the profiles named `decrease: ...`",
     .memory = {12, 24, 12, 0, 576, 384}},
    {"firefox",         EXTENSIONS(".firefox.json"),                    "application/json",
     .encode = firefox_write, .shows_labels = true, .uses_timeline = true,
     .memory = {20, 24, 12, 64, 576, 384}},
    {"callgrind",       EXTENSIONS(".callgrind"),                       PLAIN_TEXT,
     .encode = callgrind_write, .on_decreases = "are set apart, in the event `decrease`",
     .memory = {64, 40, 0, 0, 576, 96}},
    {"summary",         EXTENSIONS(".txt"),                             PLAIN_TEXT,
     .encode = summary_write, TABLES,
     .memory = {24, 32, 0, 0, 832, 384}},
    {"summary-by-line", EXTENSIONS(".lines.txt"),                       PLAIN_TEXT,
     .encode = summary_by_line_write, TABLES,
     .memory = {24, 32, 0, 400, 576, 384}},
    {"summary-by-gem",  EXTENSIONS(".gems.txt"),                        PLAIN_TEXT,
     .encode = summary_by_gem_write, TABLES,
     .memory = {16, 16, 0, 0, 160, 384}},
    {"app-lines",       EXTENSIONS(".app.txt"),                         PLAIN_TEXT,
     .encode = app_lines_write, TABLES,
     .memory = {24, 32, 0, 400, 576, 384}},
    {"calltree",        EXTENSIONS(".calltree.txt"),                    PLAIN_TEXT,
     .encode = calltree_write, FOR_PEOPLE, .has_limit = true,
     .memory = {92, 120, 0, 0, 576, 96}},
    {"page",            EXTENSIONS(".page.json"),                       "application/json",
     .encode = page_write, .shows_labels = true, FOR_PEOPLE, .on_decreases = NO_WIDTH,
     .memory = {12, 16, 0, 0, 832, 128}},
};
// clang-format on

const struct format *format_default(void)
{
    return &formats[0];
}

bool format_check_view(const struct format *format, const struct view *view, GError **error)
{
    const char *unused = format->has_tables ? NULL
                         : view->by_thread  ? "by_thread"
                         : *view->by        ? "by"
                         : view->sort       ? "sort"
                                            : NULL;

    if (!unused && view->limit && !format->has_limit)
        unused = "limit";
    if (unused)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "%s is for summaries, not for %s", unused,
                    format->name);
    else if (view->by_thread && *view->by)
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                    "by makes one table, so it cannot be one for each thread");
    return !unused && !(view->by_thread && *view->by);
}

void format_write(const struct format *format, const struct profile *profile, bool by_count,
                  const struct format_options *options, struct sink *sink)
{
    g_autoptr(profile_t) counts = by_count ? profile_of_counts(profile) : NULL;

    format->encode(counts ? counts : profile, options, sink);
}

GBytes *format_encode(const struct format *format, const struct profile *profile, bool by_count,
                      const struct format_options *options)
{
    g_auto(sink_t) sink = sink_to_memory();

    format_write(format, profile, by_count, options, &sink);
    return sink_take(&sink);
}

// A profile does not count its different frames and label sets, but has no more than the program.
int64_t format_memory(const struct format *format, const struct profile *profile)
{
    const struct format_memory *each = &format->memory;
    const GArray *timeline = profile_timeline(profile);
    const size_t nodes = stack_tree_size(profile_stacks(profile));
    const size_t rows = profile_row_count(profile);
    const size_t frames = frames_in_use();
    const size_t label_sets = labels_in_use();

    return FIXED_MEMORY +
           (int64_t)(each->node * nodes + each->row * rows +
                     (size_t)each->event * (timeline ? timeline->len : 0) +
                     each->frame * MIN(nodes, frames) + each->label_set * MIN(rows, label_sets) +
                     each->function * profile_function_count(profile) + profile_text_size(profile));
}

char *format_list_names(void)
{
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", formats[i].name);
    return g_string_free(names, FALSE);
}

const struct format *format_find(const char *name, GError **error)
{
    g_autofree char *hyphenated = g_strdelimit(g_strdup(name), "_", '-'); // rbspy's spelling

    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(hyphenated, formats[i].name) == 0)
            return &formats[i];
    }

    g_autofree char *names = format_list_names();
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown format '%s'; the choices are: %s", name,
                names);
    return NULL;
}

const struct format *format_for_path(const char *path, const struct format *fallback,
                                     GError **error)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *name = g_ascii_strdown(slash ? slash + 1 : path, -1);
    g_autoptr(GString) choices = g_string_new(NULL);
    const struct format *found = NULL;
    size_t longest = 0;

    if (!strchr(name, '.'))
        return fallback;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        for (const char *const *extension = formats[i].extensions; *extension; extension++) {
            if (g_str_has_suffix(name, *extension) && strlen(*extension) > longest) {
                found = &formats[i];
                longest = strlen(*extension);
            }
        }
        g_string_append_printf(choices, "%s (%s), ", formats[i].extensions[0], formats[i].name);
    }
    if (found)
        return found;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "the extension of '%s' names no format; use %sor give --format", path,
                choices->str);
    return NULL;
}
