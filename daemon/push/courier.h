// Sends one request at a time to Pyroscope.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

// As typed; all but the first may be NULL.
struct courier_settings {
    char *url;
    char *token_path;
    char *basic_path;
    char *tenant;
};

enum delivery {
    DELIVERY_DONE,
    DELIVERY_LATER,    // worth another try
    DELIVERY_REJECTED, // it would be again
};

struct receipt {
    enum delivery delivery;
    int64_t wait_ns; // as the server asked; 0 if it did not
    char *reason;    // the caller's to free; NULL if it is done
};

struct courier;

// Fails with ERROR_USAGE. No other thread may run yet.
struct courier *courier_new(const struct courier_settings *settings, GError **error);
void courier_free(struct courier *courier);

// It gives up within a second of `*deadline_ns` passing, which another thread may set.
struct receipt courier_send(struct courier *courier, GBytes *parcel,
                            const _Atomic int64_t *deadline_ns);
