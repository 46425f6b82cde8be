// Reads one thread's name and stack without stopping it, and knows whether to believe the result.
#pragma once

#include "ruby/vm.h"
#include "snapshot/snapshot.h"

struct inspector;

struct inspector *inspector_new(const struct ruby *ruby);
void inspector_free(struct inspector *inspector);

// Fills in the thread at `thread->address`, and the signs but for the GVL's. False if it has ended.
bool inspector_read(struct inspector *inspector, struct thread_snapshot *thread,
                    struct thread_signs *signs);
// Whether a signal or a debugger had stopped a thread.
bool inspector_saw_stop(const struct inspector *inspector);
