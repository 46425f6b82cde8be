// Sends one request at a time to Pyroscope.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// As typed; all but the first may be NULL.
struct push_settings {
    char *url;
    char *token_path;
    char *basic_path;
    char *tenant;
    char **labels;
    char **dropped_labels;
};

enum delivery {
    DELIVERY_DONE,
    DELIVERY_LATER,    // worth another try
    DELIVERY_REJECTED, // it would be again
};

struct push_result {
    enum delivery delivery;
    bool is_over_limit; // it said 429
    int64_t wait_ns;    // as the server asked; 0 if it did not
    char *reason;       // the caller's to free; NULL if it is done
};

struct push_client;

// Fails with ERROR_USAGE. No other thread may run yet.
struct push_client *push_client_new(const struct push_settings *settings, GError **error);
void push_client_free(struct push_client *client);

// It gives up within a second of `*deadline_ns` passing, which another thread may set.
struct push_result push_client_send(struct push_client *client, GBytes *request,
                                    const _Atomic int64_t *deadline_ns);
