// When a thread's request or job began, from the clock readings that frameworks keep for their
// logs.
#pragma once

#include "inspect/threads/snapshot.h"
#include "ruby/heap/values.h"

// Whether its stack has a frame that may say. This reads nothing.
bool request_start_may_be_known(const struct thread_snapshot *thread);
// On the clock of base/clock.h. False if it is not known.
bool request_start_find(struct ruby_values *values, const struct thread_snapshot *thread,
                        int64_t *start_ns);
