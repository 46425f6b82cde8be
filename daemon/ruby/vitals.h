// A Ruby process's own counters, as `GC.stat` and `Thread.list` would give them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/events.h"

struct ruby;

// Each is -1 if it is not known. Where each Ractor has a heap, they count the main one's.
struct ruby_vitals {
    int64_t threads;
    int64_t heap_slots;  // heap_available_slots
    int64_t live_slots;  // heap_live_slots
    int64_t allocations; // total_allocated_objects
    int64_t minor_collections;
    int64_t major_collections;
    int64_t gc_time_ns; // Ruby counts it from 3.1 on
};

// Whether `count` is the sum of the two. They are not raised at the same moment.
bool ruby_is_gc_count(uint64_t count, uint64_t minor, uint64_t major);
// All unknown unless `ruby` has a VM.
struct ruby_vitals ruby_vitals_read(const struct ruby *ruby);
// The same without `threads`, which takes a read for each. This takes two.
struct ruby_vitals ruby_vitals_read_heap(const struct ruby *ruby);
// Where those that are known lie.
struct counter_layout ruby_vitals_locate(const struct ruby *ruby);
