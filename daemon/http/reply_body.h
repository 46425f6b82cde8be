// Hands a reply's body or stream to libmicrohttpd.
#pragma once

#include <microhttpd.h>

#include "http/request.h"

// The caller still clears the reply. Without room for a large body, `*reply` becomes the refusal.
// NULL on failure.
struct MHD_Response *reply_body_to_response(struct reply *reply, int client_fd, bool is_head);
