// What the programs for page faults (faults.bpf.c) tell the daemon.
#pragma once

#include <linux/types.h>

// One page in each aligned run of this many is sampled.
#define FAULT_SAMPLE_PAGES 32
// One for faults and one for moves, whose program a fault's may preempt.
#define FAULT_UNWINDERS_PER_CPU 2

enum fault_kind {
    FAULT_NEW,  // it added anonymous memory
    FAULT_COPY, // it added none, so it may have copied a page that a fork shared
    FAULT_FILE, // it mapped pages of a file or of shared memory
    FAULT_MOVE, // no fault: mremap() is about to move pages to other addresses
};

struct raw_fault {
    // The sampled page or, if the fault mapped FAULT_SAMPLE_PAGES or more, the first that it did.
    __u64 address;
    __u64 moved_to;
    __u64 pages; // that it mapped or moves
    __u32 kind;  // enum fault_kind
    __u32 padding;
};
