#include "cli/destination.h"

#include "error.h"

char *destination_format_help(void)
{
    g_autofree char *names = format_list_names();

    return g_strdup_printf("One of %s (default: by the file's extension)", names);
}

bool destination_format(const struct destination_flags *flags, const struct format *fallback,
                        const struct format **format, GError **error)
{
    if (flags->file && !*flags->file) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "--file: the name is empty");
        return false;
    }
    *format = flags->by_thread ? format_find("summary", NULL) : fallback;
    if (flags->format)
        *format = format_find(flags->format, error);
    else if (flags->file)
        *format = format_for_path(flags->file, *format ? *format : format_default(), error);
    if (!*format)
        return !flags->format && !flags->file;
    if (flags->by_thread && !(*format)->has_tables) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_USAGE, "--by-thread is for summaries, not for %s",
                    (*format)->name);
        return false;
    }
    return true;
}

void destination_flags_clear(struct destination_flags *flags)
{
    g_free(flags->file);
    g_free(flags->format);
}
