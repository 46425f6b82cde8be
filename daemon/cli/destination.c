#include "cli/destination.h"

#include "base/error.h"

char *destination_format_help(void)
{
    g_autofree char *names = format_list_names();

    return g_strdup_printf("One of %s (default: by the file's extension)", names);
}

// In rbspy's `report`, -f is the format and -o the file: the reverse of its `record`, and of ours.
static bool check_not_swapped(const struct destination_flags *flags, const struct format *fallback,
                              GError **error)
{
    const struct format *named = flags->file ? format_find(flags->file, NULL) : NULL;

    if (!named)
        return true;
    // With no fallback, a file is written in any case, and `-f pprof` gets the format that it
    // names.
    if (flags->format ? format_find(flags->format, NULL) != NULL
                      : !fallback && named == format_default())
        return true;
    g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE,
                "-f is the file and -o the format, and '%s' is a format: write `-o %s%s%s`, or "
                "`-f ./%s` for a file of that name",
                flags->file, named->name, flags->format ? " -f " : "",
                flags->format ? flags->format : "", flags->file);
    return false;
}

bool destination_format(const struct destination_flags *flags, const struct format *fallback,
                        const struct format **format, GError **error)
{
    if (flags->file && !*flags->file) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "--file: the name is empty");
        return false;
    }
    *format = flags->by_thread || flags->by || flags->sort || flags->limit
                  ? format_find("summary", NULL)
                  : fallback;
    if (!check_not_swapped(flags, *format, error))
        return false;
    if (flags->format)
        *format = format_find(flags->format, error);
    else if (flags->file)
        *format = format_for_path(flags->file, *format ? *format : format_default(), error);
    return *format || (!flags->format && !flags->file);
}

// The messages begin with the name of /profile's parameter.
static bool name_flag(GError **error)
{
    char *message = (*error)->message;

    for (char *at = message; g_ascii_islower(*at) || *at == '_'; at++)
        *at = *at == '_' ? '-' : *at;
    g_prefix_error(error, "--");
    return false;
}

bool destination_view(const struct destination_flags *flags, const struct format *format,
                      struct view *view, GError **error)
{
    const char *const given[][2] = {{"by", flags->by},
                                    {"sort", flags->sort},
                                    {"limit", flags->limit},
                                    {"focus", flags->focus},
                                    {"per", flags->per}};

    *view = (struct view){.hides_gems = flags->hides_gems,
                          .shows_idle = flags->shows_idle,
                          .by_thread = flags->by_thread};
    for (size_t i = 0; i < G_N_ELEMENTS(given); i++) {
        if (given[i][1] && !view_read(view, given[i][0], given[i][1], error)) {
            g_prefix_error(error, "%s: ", given[i][0]);
            return name_flag(error);
        }
    }
    return format_check_view(format, view, error) || name_flag(error);
}

void destination_flags_clear(struct destination_flags *flags)
{
    g_free(flags->file);
    g_free(flags->format);
    g_free(flags->by);
    g_free(flags->sort);
    g_free(flags->limit);
    g_free(flags->focus);
    g_free(flags->per);
}
