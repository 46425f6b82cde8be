#include "http/request.h"

#include <poll.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "http/reply_stream.h"

// Longer than it takes a stalled client to count as slow, and so to give way.
#define MEMORY_WAIT_NS (5 * NS_PER_SECOND)
#define MEMORY_POLL_MS 50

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

void reply_clear(struct reply *reply)
{
    g_clear_pointer(&reply->body, g_bytes_unref);
    g_clear_pointer(&reply->stream, reply_stream_close);
    g_clear_pointer(&reply->comments, g_ptr_array_unref);
    g_clear_pointer(&reply->profile_id, g_free);
    g_clear_pointer(&reply->range, g_free);
}

struct reply reply_error(const GError *error)
{
    const bool lacks_memory = g_error_matches(error, RBLOUPE_ERROR, ERROR_NO_ROOM);
    const bool is_cancelled = g_error_matches(error, RBLOUPE_ERROR, ERROR_CANCELLED);
    struct reply reply = reply_text(
        lacks_memory || is_cancelled ? HTTP_UNAVAILABLE : HTTP_UNPROCESSABLE, "%s", error->message);

    reply.lacks_memory = lacks_memory;
    return reply;
}

enum request_news request_wait(const struct request *request, int timeout_ms)
{
    struct pollfd events[] = {
        {.fd = request->client_fd, .events = POLLRDHUP},
        {.fd = request->context->shutdown_fd, .events = POLLIN},
    };

    if (poll(events, G_N_ELEMENTS(events), timeout_ms) <= 0)
        return REQUEST_GOES_ON;
    return events[0].revents ? REQUEST_CLIENT_LEFT : REQUEST_SHUTDOWN;
}

static bool is_abandoned(const void *request)
{
    return request_wait(request, 0) != REQUEST_GOES_ON;
}

struct cancel request_cancel(const struct request *request)
{
    return (struct cancel){is_abandoned, request};
}

// It polls, since room also comes from memory that nobody had claimed.
bool request_claim_memory(const struct request *request, struct memory_claim *claim, int64_t used,
                          int64_t ahead, GError **error)
{
    const int64_t deadline_ns = clock_now_ns() + MEMORY_WAIT_NS;

    for (;;) {
        g_autoptr(GError) refusal = NULL;

        if (memory_claim_extend(claim, used, ahead, &refusal))
            return true;
        if (!memory_budget_could_grant(used + ahead) || clock_now_ns() >= deadline_ns ||
            request_wait(request, MEMORY_POLL_MS) != REQUEST_GOES_ON) {
            g_propagate_error(error, g_steal_pointer(&refusal));
            return false;
        }
    }
}
