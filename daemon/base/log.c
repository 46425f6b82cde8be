#include "base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

#include "base/text.h"

#define ERASE_LINE "\r\033[K"

static GMutex lock;
static bool progress_is_shown;

static void write_text(const char *text, bool is_progress)
{
    g_mutex_lock(&lock);
    fprintf(stderr, "%s%s", progress_is_shown ? ERASE_LINE : "", text);
    progress_is_shown = is_progress;
    g_mutex_unlock(&lock);
}

G_GNUC_PRINTF(2, 0)
static void write_message(bool is_progress, const char *format, va_list arguments)
{
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *printable = text_printable(message);
    g_autofree char *line = g_strconcat("rbloupe: ", printable, is_progress ? "" : "\n", NULL);

    write_text(line, is_progress);
}

void log_line(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_message(false, format, arguments);
    va_end(arguments);
}

void log_progress(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_message(true, format, arguments);
    va_end(arguments);
}

void log_progress_clear(void)
{
    write_text("", false);
}

bool log_is_debugging(void)
{
    const char *value = g_getenv("RBLOUPE_DEBUG");

    return value && *value && !g_str_equal(value, "0");
}

void log_debug(const char *format, ...)
{
    va_list arguments;

    if (!log_is_debugging())
        return;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    log_line("debug: %s", message);
}
