// Hands a reply's body or stream to libmicrohttpd.
#pragma once

#include <microhttpd.h>

#include "http/request.h"

// Takes the body or the stream. A large body stays in memory for as long as its client takes, so it
// needs a claim: without room for it, `*reply` becomes the refusal. NULL on failure.
struct MHD_Response *reply_body_to_response(struct reply *reply, bool is_head);
