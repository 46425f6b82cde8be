#include "format/format.h"

#include <string.h>

#include "base/error.h"
#include "format/encoders.h"

#define EXTENSIONS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PLAIN_TEXT      "text/plain; charset=utf-8"
#define NO_WIDTH        "are left out of the widths, and count in the figures"

// clang-format off
static const struct format formats[] = {
    {"pprof",           EXTENSIONS(".pprof", ".pb.gz", ".pb", ".prof"), "application/octet-stream",
     .encode = pprof_encode, .is_binary = true, .holds_comments = true},
    {"collapsed",       EXTENSIONS(".collapsed", ".folded"),            PLAIN_TEXT,
     .encode = collapsed_encode,
     .on_decreases = "keep their sign, and flamegraph.pl leaves such lines out"},
    {"flamegraph",      EXTENSIONS(".svg"),                             "image/svg+xml",
     .encode = flamegraph_encode, .holds_comments = true, .on_decreases = NO_WIDTH},
    {"speedscope",      EXTENSIONS(".speedscope.json", ".json"),        "application/json",
     .encode = speedscope_encode, .uses_timeline = true,
     .on_decreases = "are set apart, in the profiles named `decrease: ...`"},
    {"firefox",         EXTENSIONS(".firefox.json"),                    "application/json",
     .encode = firefox_encode, .uses_timeline = true},
    {"callgrind",       EXTENSIONS(".callgrind"),                       PLAIN_TEXT,
     .encode = callgrind_encode, .on_decreases = "are set apart, in the event `decrease`"},
    {"summary",         EXTENSIONS(".txt"),                             PLAIN_TEXT,
     .encode = summary_encode, .holds_comments = true, .has_tables = true},
    {"summary-by-line", EXTENSIONS(".lines.txt"),                       PLAIN_TEXT,
     .encode = summary_by_line_encode, .holds_comments = true, .has_tables = true},
    {"summary-by-gem",  EXTENSIONS(".gems.txt"),                        PLAIN_TEXT,
     .encode = summary_by_gem_encode, .holds_comments = true, .has_tables = true},
    {"calltree",        EXTENSIONS(".calltree.txt"),                    PLAIN_TEXT,
     .encode = calltree_encode, .holds_comments = true},
    {"page",            EXTENSIONS(".page.json"),                       "application/json",
     .encode = page_encode, .holds_comments = true, .on_decreases = NO_WIDTH},
};
// clang-format on

const struct format *format_default(void)
{
    return &formats[0];
}

GBytes *format_encode(const struct format *format, const struct profile *profile, bool by_count,
                      const struct format_options *options)
{
    g_autoptr(profile_t) counts = by_count ? profile_of_counts(profile) : NULL;

    return format->encode(counts ? counts : profile, options);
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
