// Turns the backlog's gaps back into requests, on a thread of its own. It reads a stream's next
// window only once that stream has none in memory, so a fresh window waits for one old one at most.
#pragma once

#include "push/backlog.h"

// A read that fails with ERROR_NO_ROOM is tried again later. Any other failure gives the span up.
struct push_history {
    // The first window that touches `span`; all 0 if there is none.
    struct push_span (*find)(void *data, struct push_span span);
    // That window's samples of one type, and no others.
    struct profile *(*read)(void *data, enum profile_kind kind, struct push_span window,
                            GError **error);
    void *data;
};

struct catch_up;

struct catch_up *catch_up_start(struct backlog *backlog, const struct push_labelling *labelling,
                                const struct push_history *history);
// History is not used after this.
void catch_up_stop(struct catch_up *catch_up);
