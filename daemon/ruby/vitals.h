// A Ruby process's own counters, as `GC.stat` and `Thread.list` would give them.
#pragma once

#include <stdint.h>

#include "bpf/events.h"

struct ruby;

// Each is -1 if it is not known.
struct ruby_vitals {
    int64_t threads;
    int64_t heap_slots;  // heap_available_slots
    int64_t allocations; // total_allocated_objects
    int64_t minor_collections;
    int64_t major_collections;
    int64_t gc_time_ns; // Ruby counts it from 3.1 on
};

// All unknown unless `ruby` has a VM.
struct ruby_vitals ruby_vitals_read(const struct ruby *ruby);
// Where those that are known lie.
struct counter_layout ruby_vitals_locate(const struct ruby *ruby);
