// Who waits for whom among a snapshot's threads.
#pragma once

#include "ruby/vm.h"
#include "snapshot/snapshot.h"

// Sets each thread's state, the holders of the GVL or the lock that it waits for, and the
// deadlocks. `signs` has an item for each thread.
void waits_explain(struct snapshot *snapshot, const struct ruby *ruby, const GArray *ractors,
                   struct thread_signs *signs);
