// The HTTP server: a thread for each connection.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "http/access.h"
#include "sampler/sampler.h"

struct http_server;

struct coverage_watch;
struct memory_meter;

struct http_sources {
    struct sampler *sampler;
    struct history *history; // these two may be NULL
    struct pusher *pusher;
    struct memory_meter *meter;
    bool allows_call_probes;
    struct coverage_watch *coverage; // may be NULL
};

// Serves on a duplicate of `listener`. `access` and the sources must outlive the server.
struct http_server *http_server_start(int listener, const struct access *access,
                                      const struct http_sources *sources, GError **error);
// Profiles under way are cut short and sent. NULL-safe.
void http_server_stop(struct http_server *server);

typedef struct http_server http_server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(http_server_t, http_server_stop)
