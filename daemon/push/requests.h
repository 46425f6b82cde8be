// A profile as requests that Pyroscope takes with its default limits: one service in each.
#pragma once

#include "profile/profile.h"
#include "push/gaps.h"
#include "push/labelling.h"

struct push_request {
    GBytes *body;
    uint32_t rows;
    int64_t expanded_size; // which is what the server's rate limit counts
};

// One window of one type of one service.
struct push_batch {
    char *service;
    enum profile_kind kind;
    struct push_span span;
    struct push_position done; // what comes before `requests`
    GQueue requests;
    bool lacks_rest;       // further requests were left out, for history to give again
    unsigned int failures; // of attempts to send the first request
};

// A batch for each service, in an array that owns them. If there is a table of `wanted` services,
// only for those, each from the struct push_position that is its value. A position means the same
// rows in whatever order the profile has them.
GPtrArray *push_batches_make(const struct profile *profile, const struct push_labelling *labelling,
                             GHashTable *wanted);
void push_batch_free(struct push_batch *batch);
void push_request_free(struct push_request *request);
