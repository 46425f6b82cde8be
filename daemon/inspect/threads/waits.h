// Who waits for whom among a snapshot's threads.
#pragma once

#include "inspect/threads/snapshot.h"
#include "ruby/vm.h"

// Sets the holder of the GVL or the lock that each thread waits for, and the deadlocks.
void waits_explain(struct snapshot *snapshot, const struct ruby *ruby);
