// The extension's side of its talk with the daemon. These may change errno.
#pragma once

#include "extension/protocol.h"

// Whether the daemon listens.
bool channel_connect(void);
// Makes this process's file, and asks for the welcome. NULL if it cannot. No fork inherits it.
struct call_file *channel_open(void);
// Whether the last question has its answer.
bool channel_is_answered(const struct call_file *file);
// False if the daemon is gone, which ends the counting, or if it takes too long. Then each further
// question fails at once, until the daemon has caught up.
bool channel_ask(struct call_file *file, const struct call_question *question);
void channel_disconnect(void);

__s64 channel_now_ns(void);
