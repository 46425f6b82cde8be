// What a route is given and what it returns. Routes run on their connection's thread and may block.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include <glib.h>

#include "base/cancel.h"
#include "http/kept_profiles.h"
#include "sampler/sampler.h"

struct coverage_watch;
struct history;
struct memory_meter;
struct pusher;
struct reply_stream;

// What a shortage of memory has cost.
struct memory_losses {
    _Atomic int64_t refused_requests;
    _Atomic int64_t kept_profiles;
    _Atomic int64_t slow_replies;
};

// What all requests share.
struct http_context {
    struct sampler *sampler;
    struct history *history;         // NULL if none is kept
    struct pusher *pusher;           // likewise
    struct coverage_watch *coverage; // likewise
    struct memory_meter *meter;
    struct kept_profiles *kept_profiles;
    int shutdown_fd; // becomes readable when the server stops
    bool allows_call_probes;
    atomic_uint running_profiles;
    struct memory_losses memory_losses;
};

struct parameter {
    const char *name;
    const char *value; // "" if the URL gave none
};

struct request {
    struct http_context *context;
    const char *path;
    int client_fd; // only to see the client hang up, or to cut it off
    const struct parameter *parameters;
    size_t parameter_count;
};

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_METHOD_NOT_ALLOWED = 405,
    HTTP_UNPROCESSABLE = 422,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_HEADERS_TOO_LARGE = 431,
    HTTP_UNAVAILABLE = 503,
};

struct reply {
    enum http_status status;
    const char *content_type;
    GBytes *body;                // owned
    struct reply_stream *stream; // owned; in place of a body
    const char *extension; // for the name that a browser saves it under; NULL to show it instead
    GPtrArray *comments;   // owned; lines that the body has no place for. May be NULL
    char *profile_id;      // owned; under which the profile was kept. May be NULL
    char *range;           // owned; of the past, that it covers. May be NULL
    bool lacks_memory;     // so the client should ask again
};

// One line of plain text. The arguments may hold untrusted text.
struct reply reply_text(enum http_status status, const char *format, ...) G_GNUC_PRINTF(2, 3);
// Frees what it owns.
void reply_clear(struct reply *reply);
// 503 for ERROR_NO_ROOM and ERROR_CANCELLED, and 422 for any other.
struct reply reply_error(const GError *error);

enum request_news {
    REQUEST_GOES_ON,
    REQUEST_CLIENT_LEFT,
    REQUEST_SHUTDOWN,
};

// Sleeps until the client leaves or the server stops, for at most that long.
enum request_news request_wait(const struct request *request, int timeout_ms);
// Asked for once either has happened.
struct cancel request_cancel(const struct request *request);
// memory_claim_extend(), which waits a few seconds for room, unless the client leaves or the server
// stops first.
bool request_claim_memory(const struct request *request, struct memory_claim *claim, int64_t used,
                          int64_t ahead, GError **error);
