// From a fiber's stack to its node in the tree.
//
// Events alone would not do: blocks come and go without any, and a continuation skips returns. So
// the VM's own frames are read at each call, and compared from the root with those of the fiber's
// last one. Only where they differ is anything looked up.
#pragma once

#include "bpf/walk/stack.h"
#include "extension/numbers.h"
#include "extension/ruby_api.h"
#include "extension/tree.h"

#define STACKS_FIBERS 64

// A control frame, and what follows from it and its callers.
struct known_frame {
    __u64 pc;
    __u64 holder;
    __u64 subjects; // a hash of the controllers, apps, routes and jobs
    __u32 type;
    __u32 node;
    bool calls_route; // the next frame of Ruby code may be a route's block
};

struct known_stack {
    const __u64 *fiber;
    __u64 era;
    __u32 depth;
    struct known_frame frames[RAW_MAX_FRAMES + 2]; // the root first; one more for the gap
};

// Starts zeroed.
struct stacks {
    struct walk walk; // has the layout, and windows that stay empty
    bool is_shallow;  // only a few callers are wanted, and no endpoint
    struct known_stack known[STACKS_FIBERS];
    struct numbers numbers;
    struct tree tree;
};

// The file has had its welcome.
void stacks_start(struct stacks *stacks, struct call_file *file);
// How many control frames there are, without the dummy at the root.
__u64 stacks_depth(const struct stacks *stacks, const struct ruby_trace *trace);
// From 1 up to that.
const __u64 *stacks_frame(const struct stacks *stacks, const struct ruby_trace *trace, __u64 depth);
// Whether the innermost frame is that of the event's method.
bool stacks_has_frame(const struct stacks *stacks, const struct ruby_trace *trace);
// The node of the event's method, or NODE_ROOT if there is no room for it.
__u32 stacks_node(struct stacks *stacks, const struct ruby_trace *trace, bool has_frame);
