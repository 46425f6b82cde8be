// What history went on after. Each is counted, and logged once. Safe on any thread.
#pragma once

#include <stdatomic.h>

#include "store/part.h"

// It starts as {0}.
struct store_faults {
    atomic_bool is_writing_failing;
    atomic_bool is_tidying_failing;
    _Atomic int64_t failed_writes;
    _Atomic int64_t damaged_files;
};

// `failure` is NULL after a success.
void faults_note_write(struct store_faults *faults, const GError *failure);
void faults_note_tidying(struct store_faults *faults, const GError *failure);
// Marks the damaged ones in their archive. Returns whether any had a fault.
bool faults_note_parts(struct store_faults *faults, const GPtrArray *parts);
