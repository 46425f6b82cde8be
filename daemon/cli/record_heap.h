// `record --type heap`, which takes readings where the other types take samples.
#pragma once

#include "cli/recording.h"

// Of running processes: their heaps now or, with a duration, their change. Of a command: its heap
// at the end of the duration, or as it was last read before the command exited.
struct profile *record_heap(struct session *session, const struct recording_options *options,
                            GError **error);
