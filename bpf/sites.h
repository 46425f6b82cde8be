// The places in a Ruby that are probed, and what a hit at each means.
#pragma once

#include <linux/types.h>

// What is attached, and rationed, as one.
enum probe_kind {
    PROBE_GC,
    PROBE_ALLOC,
    PROBE_EXCEPTIONS,
    PROBE_REQUIRE,
    PROBE_CALLS,
    PROBE_RETURNS, // while these are on, calls are sent one by one instead of tallied
    PROBE_KINDS,
};

#define PROBE_KIND_SHIFT 4

// What a hit means, and what its operand is.
enum probe_site {
    SITE_MARK_BEGIN = PROBE_GC << PROBE_KIND_SHIFT,
    SITE_MARK_END,
    SITE_SWEEP_BEGIN,
    SITE_SWEEP_END,
    SITE_GC_CLOCK, // where the time goes, which tells that it is one of the next three
    SITE_GC_START, // of a collection
    SITE_GC_STEP,  // any later pause of it begins
    SITE_GC_END,   // of a pause
    SITE_GC_SWEEP, // the object space, whose marking has just led into sweeping

    SITE_REFILL = PROBE_ALLOC << PROBE_KIND_SHIFT, // the page that the allocator takes
    SITE_WATCHED, // no place in the code, but a write to a list of free slots

    SITE_RAISE_NAMED = PROBE_EXCEPTIONS << PROBE_KIND_SHIFT, // the class's name
    SITE_RAISE,                                              // the exception

    SITE_REQUIRE_NAMED = PROBE_REQUIRE << PROBE_KIND_SHIFT, // the feature, as a C string
    SITE_REQUIRE,                                           // as a Ruby string
    SITE_REQUIRE_END,
    SITE_REQUIRE_RESULT, // 1 if it loaded something

    // At all four, the method's frame is the innermost.
    SITE_METHOD_ENTRY = PROBE_CALLS << PROBE_KIND_SHIFT,
    SITE_C_ENTRY, // the function

    SITE_METHOD_RETURN = PROBE_RETURNS << PROBE_KIND_SHIFT,
    SITE_C_RETURN,
};

enum operand_form {
    OPERAND_NONE,
    OPERAND_REGISTER,
    OPERAND_MEMORY, // at the register plus `offset`
};

struct probe_operand {
    __u8 form;
    __u8 word; // the register's, among those that the kernel saved
    __s16 offset;
};

// Linux 5.10 has no attach cookies, so a hit is told by its address.
struct probe_place {
    __u32 address; // the low half
    __u32 site;
    struct probe_operand operand;
    __u32 trap_ns; // see kernel/trap_cost.h
    __s32 credit;  // that its hits have earned in this process; below 0, the place is wrong
};
