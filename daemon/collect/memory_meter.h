// The resident and private memory of the profiled processes. Safe on any thread but the sampler's.
//
// Resident memory is a counter of the kernel's. Private memory must be counted page by page, which
// takes milliseconds for each gigabyte and holds up the process's own calls of mmap() meanwhile. So
// a thread has a worker count one process at a time, within a budget for the daemon and one for
// each process, and only those that have been asked about since their last count.
//
// Between two counts the figure follows the process's anonymous memory, since a page that is new is
// private. So a leak shows at once, and only copies of shared pages wait for the next count.
#pragma once

#include "sampler/sampler.h"

// Each is -1 if it is not known.
struct process_memory {
    int64_t resident_bytes;
    int64_t private_bytes;
};

struct memory_meter;

// The sampler must outlive it.
struct memory_meter *memory_meter_start(struct sampler *sampler);
void memory_meter_stop(struct memory_meter *meter);
// A new array, with an item for each `struct process_report`. It waits up to a tenth of a second
// for the first count of those that are new to it.
struct process_memory *memory_meter_read(struct memory_meter *meter, const GPtrArray *reports);
