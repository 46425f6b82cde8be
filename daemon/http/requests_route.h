// /requests, and the profile of one of them.
#pragma once

#include "http/request.h"
#include "profile/profile.h"

struct reply requests_route(const struct request *request);
// A new profile, in time order. NULL, without an error, if none has that id.
struct profile *requests_find_profile(const struct request *request, const char *id,
                                      GError **error);
// Whether the daemon follows them at all.
bool requests_are_followed(const struct http_context *context);
