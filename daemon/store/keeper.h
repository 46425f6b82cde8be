// The thread that merges history, converts version 1, and deletes what has expired.
#pragma once

#include "store/faults.h"

struct keeper;

// For `grace_ns`, see struct store_options. It starts no thread.
struct keeper *keeper_new(struct archive *archive, struct store_faults *faults,
                          int64_t retention_ns, int64_t grace_ns);
void keeper_start(struct keeper *keeper);
// A merge that is under way is given up.
void keeper_free(struct keeper *keeper);

// It goes by the windows' times, since the clock itself may have just been set.
void keeper_note_window(struct keeper *keeper, const struct segment *span);
void keeper_note_step_forward(struct keeper *keeper);
// There may be work.
void keeper_wake(struct keeper *keeper);
