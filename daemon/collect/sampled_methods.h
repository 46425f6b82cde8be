// The app's methods and the processes that a window's samples were in. Safe on any thread.
#pragma once

#include "profile/coverage.h"
#include "profile/profile.h"

struct sampled_method {
    char *service;
    struct covered_method method;
    bool is_block;
};

struct sampled_methods;

struct sampled_methods *sampled_methods_new(void);
void sampled_methods_free(struct sampled_methods *sampled);
// One thread at a time may call it. A method is noted again only after some hours.
void sampled_methods_add(struct sampled_methods *sampled, const struct profile *window);
// An array that owns those that were noted since the last call.
GPtrArray *sampled_methods_take(struct sampled_methods *sampled);
// A table from the pids that were sampled since the last call to their services, which it owns.
GHashTable *sampled_methods_take_processes(struct sampled_methods *sampled);
