// Stays with a session's processes until a signal asks us to stop or nothing is left to watch.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/session.h"

typedef struct vigil {
    struct session *session;
    bool is_silent;
    // What would explain an empty result.
    bool saw_ruby;
    char *refusal; // why a Ruby could not be profiled at all
    // Once the command and the named processes have gone.
    bool has_descendants;
    int64_t descendants_changed_ns;
    bool said_following;
} vigil_t;

struct vigil vigil_begin(struct session *session, bool is_silent);
// Sleeps for at most that long. False, at once, if it is over.
bool vigil_wait(struct vigil *vigil, bool has_samples, int timeout_ms);
const char *vigil_why_empty(const struct vigil *vigil, const struct profile_type *type);
void vigil_clear(struct vigil *vigil);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vigil_t, vigil_clear)
