// The HTTP server: a thread for each connection.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "http/access.h"
#include "sampler/sampler.h"

struct http_server;

// Serves on a duplicate of `listener`. `access` and the sampler must outlive the server.
struct http_server *http_server_start(int listener, const struct access *access,
                                      struct sampler *sampler, bool allows_call_probes,
                                      GError **error);
// Profiles under way are cut short and sent. NULL-safe.
void http_server_stop(struct http_server *server);

typedef struct http_server http_server_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(http_server_t, http_server_stop)
