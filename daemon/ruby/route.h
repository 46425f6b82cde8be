// Names the route of a Sinatra, Grape or Roda app, from what bpf/walk/entry_route.h copied.
#pragma once

#include <stdbool.h>

#include "bpf/records.h"
#include "ruby/vm.h"

// Whether a method that Sinatra made is a route's, such as "GET /posts/:id".
bool route_is_pattern(const char *method_name);
// A new string, such as "v1/posts.rb:12"; NULL if the block is not the app's.
char *route_place(const struct ruby *ruby, const struct raw_sample *sample);
