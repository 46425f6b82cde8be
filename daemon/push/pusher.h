// Sends each window to Pyroscope from a thread of its own, through a bounded backlog.
#pragma once

#include "profile/window.h"
#include "push/client.h"

// In requests.
struct push_totals {
    int64_t sent;
    int64_t retries;
    int64_t dropped_rejected;
    int64_t dropped_backlog_full;
    int64_t dropped_too_old;
    int64_t backlog_bytes;
};

struct pusher;

// `labels` are KEY=VALUE, and may be NULL. Fails with ERROR_USAGE, and starts no thread.
struct pusher *pusher_new(const struct push_settings *settings, char *const *labels,
                          GError **error);
void pusher_start(struct pusher *pusher);
// Gives the backlog two seconds more, and says what is left of it.
void pusher_free(struct pusher *pusher);

void pusher_add(struct pusher *pusher, const struct window *window);
struct push_totals pusher_totals(struct pusher *pusher);
