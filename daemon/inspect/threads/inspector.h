// Reads one thread's name and stack without stopping it, and knows whether to believe the result.
#pragma once

#include "inspect/threads/snapshot.h"
#include "ruby/vm.h"

struct inspector;

struct inspector *inspector_new(const struct ruby *ruby);
void inspector_free(struct inspector *inspector);

// Fills in the thread at `thread->address`, but for the threads that it waits for. False if it has
// ended.
bool inspector_read(struct inspector *inspector, const struct ruby_ractor *ractor,
                    struct thread_snapshot *thread);
// Whether a signal or a debugger had stopped a thread.
bool inspector_saw_stop(const struct inspector *inspector);
