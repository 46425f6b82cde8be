// What is always on, cut into profiles of ten seconds on the wall clock's marks. History and push
// take each as it closes.
#pragma once

#include "profile/window.h"

struct sampler;

// Called on the windows' own thread. Queries wait for it, so it must wait for no disk or server.
typedef void (*window_fn)(const struct window *window, void *data);

struct windows;

// Warns of a type that none of the present Rubies gives. The sampler must outlive the result.
struct windows *windows_start(struct sampler *sampler, const bool kinds[PROFILE_TYPE_COUNT],
                              window_fn take, void *data);
// Hands over the open window too.
void windows_stop(struct windows *windows);

bool windows_have(const struct windows *windows, enum profile_kind kind);
// A copy of the open window up to now, or NULL if that kind is not on. `meanwhile` is called when
// all earlier windows have been taken, and before this one is.
struct profile *windows_peek(struct windows *windows, enum profile_kind kind,
                             void (*meanwhile)(void *data), void *data);
