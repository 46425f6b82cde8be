// What is always on, cut into profiles of ten seconds on the wall clock's marks. History and push
// take each as it closes.
#pragma once

#include "profile/window.h"

struct memory_meter;
struct sampler;

// Called on the windows' own thread. Queries wait for it, so it must wait for no disk or server.
typedef void (*window_fn)(const struct window *window, void *data);

struct windows;

struct windows_options {
    const bool *kinds;          // by enum profile_kind
    struct memory_meter *meter; // without one, windows have no figures
    bool keeps_requests;
};

// Warns of a type that none of the present Rubies gives. The meter and the sampler must outlive the
// result.
struct windows *windows_start(struct sampler *sampler, const struct windows_options *options,
                              window_fn take, void *data);
// Hands over the open window too.
void windows_stop(struct windows *windows);

bool windows_have(const struct windows *windows, enum profile_kind kind);
bool windows_have_requests(const struct windows *windows);
// A copy of the open window up to now, or NULL if that kind is not on. `meanwhile` is called when
// all earlier windows have been taken, and before this one is.
struct profile *windows_peek(struct windows *windows, enum profile_kind kind,
                             void (*meanwhile)(void *data), void *data);

struct open_record {
    void *record; // the caller's to free; NULL if that kind is not on
    int64_t from_ms;
    int64_t to_ms;
};

// Likewise for one of its records.
struct open_record windows_peek_record(struct windows *windows, enum record_kind kind,
                                       void (*meanwhile)(void *data), void *data);
