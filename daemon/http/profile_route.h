// /profile and /debug/pprof/profile: a profile of the next few seconds.
#pragma once

#include "http/request.h"

#define HTTP_MAX_RUNNING_PROFILES 64

struct reply profile_route(const struct request *request);
// With exact names, and without the labels that would each start a new series in a scraper's store.
struct reply profile_route_for_scrapers(const struct request *request);
// The same, with `type=heap`.
struct reply heap_route_for_scrapers(const struct request *request);
