// Stays with a session's processes until a signal asks us to stop or nothing is left to watch.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cli/session/session.h"

typedef struct scope_monitor {
    struct session *session;
    bool is_silent;
    // What would explain an empty result.
    bool saw_ruby;
    bool has_lost_workers;
    char *refusal; // why a Ruby could not be profiled at all
    // Once the command and the named processes have gone.
    bool has_descendants;
    int64_t descendants_changed_ns;
    bool said_following;
} scope_monitor_t;

struct scope_monitor scope_monitor_begin(struct session *session, bool is_silent);
// Sleeps for at most that long. False, at once, if it is over.
bool scope_monitor_wait(struct scope_monitor *monitor, bool has_samples, int timeout_ms);
const char *scope_monitor_why_empty(const struct scope_monitor *monitor,
                                    const struct profile_type *type);
void scope_monitor_clear(struct scope_monitor *monitor);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(scope_monitor_t, scope_monitor_clear)
