// How long work learns that nobody waits for it any more.
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct cancel {
    bool (*is_asked)(const void *data); // NULL if it never is
    const void *data;
};

// Fails with ERROR_CANCELLED.
static inline bool cancel_check(struct cancel cancel, GError **error)
{
    if (!cancel.is_asked || !cancel.is_asked(cancel.data))
        return true;
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_CANCELLED,
                        "the connection was closed, or rbloupe is stopping");
    return false;
}
