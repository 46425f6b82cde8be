// Names the request or job that a sample serves.
#pragma once

#include "bpf/records.h"
#include "ruby/class_cache.h"

// A new string, or NULL if there is none.
char *endpoint_name(struct class_cache *classes, const struct ruby *ruby,
                    const struct raw_sample *sample);
