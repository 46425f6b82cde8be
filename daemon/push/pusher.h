// Sends each window to Pyroscope from threads of its own, fairly among services.
#pragma once

#include "profile/window.h"
#include "push/catch_up.h"

struct pusher;

// Fails with ERROR_USAGE, and starts no thread.
struct pusher *pusher_new(const struct push_settings *settings, GError **error);
// Before the first window begins. `directory` is history's; NULL if there is none.
void pusher_start(struct pusher *pusher, const char *directory,
                  const bool kinds[PROFILE_TYPE_COUNT]);
// History is read only between these two.
void pusher_start_catching_up(struct pusher *pusher, struct push_history history);
void pusher_stop_catching_up(struct pusher *pusher);
// Gives what is in memory two seconds more, and says what is left of it.
void pusher_free(struct pusher *pusher);

void pusher_add(struct pusher *pusher, const struct window *window);
struct push_totals pusher_totals(struct pusher *pusher);
