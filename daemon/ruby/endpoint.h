// Names the request or job that a sample serves.
#pragma once

#include "bpf/records.h"
#include "ruby/vm.h"

// A Rack app that has no better name, and the server's time around one that has.
#define ENDPOINT_RACK "rack"

// What is known of one process's classes and actions.
struct endpoint_cache;

struct endpoint_cache *endpoint_cache_new(void);
void endpoint_cache_free(struct endpoint_cache *cache);
// A new string, which is FRAME_UNKNOWN if the endpoint cannot be read; NULL if there is none.
// Within one request it may be ENDPOINT_RACK, then the app's class, then that and a route.
char *endpoint_name(struct endpoint_cache *cache, const struct ruby *ruby,
                    const struct raw_sample *sample);
