#include "format/format.h"

#include <string.h>

#include "error.h"
#include "format/collapsed.h"
#include "format/pprof.h"

static const struct format formats[] = {
    {
        .name = "pprof",
        .extensions = (const char *const[]){".pprof", ".pb.gz", ".pb", ".prof", NULL},
        .content_type = "application/octet-stream",
        .is_binary = true,
        .holds_comments = true,
        .encode = pprof_encode,
    },
    {
        .name = "collapsed",
        .extensions = (const char *const[]){".collapsed", ".folded", ".txt", NULL},
        .content_type = "text/plain; charset=utf-8",
        .encode = collapsed_encode,
    },
};

const struct format *format_default(void)
{
    return &formats[0];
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
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
    }

    g_autofree char *names = format_list_names();
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "unknown format '%s'; the choices are: %s", name,
                names);
    return NULL;
}

const struct format *format_for_path(const char *path, GError **error)
{
    const char *slash = strrchr(path, '/');
    g_autofree char *name = g_ascii_strdown(slash ? slash + 1 : path, -1);
    g_autoptr(GString) choices = g_string_new(NULL);

    if (!strchr(name, '.'))
        return format_default();
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        for (const char *const *extension = formats[i].extensions; *extension; extension++) {
            if (g_str_has_suffix(name, *extension))
                return &formats[i];
            g_string_append_printf(choices, "%s ", *extension);
        }
        g_string_append_printf(choices, "(%s), ", formats[i].name);
    }
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "the extension of '%s' names no format; use %sor give --format", path,
                choices->str);
    return NULL;
}
