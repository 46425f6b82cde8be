#include "http/request.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

struct reply reply_text(enum http_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *printable = text_printable(message);
    char *line = g_strconcat(printable, "\n", NULL);
    return (struct reply){
        .status = status,
        .content_type = "text/plain; charset=utf-8",
        .body = g_bytes_new_take(line, strlen(line)),
    };
}
