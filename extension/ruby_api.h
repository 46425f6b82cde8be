// All that the extension uses of Ruby's C API. It is the same from 2.7 on, so one build serves
// every Ruby, and building needs none.
#pragma once

#include <linux/types.h>

enum ruby_event {
    RUBY_EVENT_CALL = 0x08,
    RUBY_EVENT_RETURN = 0x10,
    RUBY_EVENT_C_CALL = 0x20,
    RUBY_EVENT_C_RETURN = 0x40,
};

#define RUBY_HOOK_SAFE    0x01
#define RUBY_HOOK_RAW_ARG 0x04 // the hook is given the event itself

// The start of an rb_trace_arg_t.
struct ruby_trace {
    __u32 event;
    const __u64 *fiber; // its execution context
    const __u64 *frame;
    __u64 self;
    // Set for a C method. For others, they may be 0.
    __u64 id;
    __u64 called_id;
    __u64 owner;
};

typedef void (*ruby_hook_fn)(__u64 data, const struct ruby_trace *trace);

void rb_add_event_hook2(ruby_hook_fn hook, __u32 events, __u64 data, int flags);
int rb_remove_event_hook(ruby_hook_fn hook);
