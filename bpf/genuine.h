// Some places were inferred from the code, so each hit there must prove itself.
#pragma once

#include "bpf/tally.h"

#define DEFINITION_FUNCTION 1 // the word of a C method's

#define NIL            4
#define NIL_BEFORE_3_2 8
#define TAG_RAISE      6
#define TAG_FATAL      8
#define GC_CLOCK_START 8  // from a counter of the collector's time, to when its pause began
#define GC_FLAGS       16 // in the object space, before 3.3

// A place that has often been right outlives a doubtful hit, and one that is right by chance does
// not last.
#define MAX_CREDIT 64
#define DOUBT      8

#define SITE_IGNORED ((__u32)-1)

enum evidence {
    EVIDENCE_AGAINST,
    EVIDENCE_NONE,
    EVIDENCE_FOR,
};

// Its innermost frame lies in its stack.
static __always_inline bool is_context(__u64 address)
{
    __u64 words[CONTEXT_FRAME + 1];

    return memory_read(NULL, address, words, sizeof(words)) &&
           walk_is_pointer(words[CONTEXT_STACK]) && words[CONTEXT_STACK_SIZE] >> 32 == 0 &&
           words[CONTEXT_FRAME] - words[CONTEXT_STACK] <= words[CONTEXT_STACK_SIZE] * sizeof(__u64);
}

// Both functions take an execution context first. A raise then has its tag and an exception, and a
// require its feature, which before 3.3 may still be any object with a path.
static __always_inline enum evidence weigh_arguments(__u32 site, __u64 first, __u64 second,
                                                     __u64 operand)
{
    __u64 flags;

    if (!is_context(first) ||
        (site == SITE_RAISE && (__u32)second != TAG_RAISE && (__u32)second != TAG_FATAL))
        return EVIDENCE_AGAINST;
    if (!walk_is_pointer(operand))
        return operand == NIL || operand == NIL_BEFORE_3_2 ? EVIDENCE_NONE : EVIDENCE_AGAINST;
    if (!memory_read(NULL, operand, &flags, sizeof(flags))) // it may be swapped out
        return EVIDENCE_NONE;

    const __u64 type = flags & RUBY_TYPE_MASK;
    if (type == RUBY_T_OBJECT || type == RUBY_T_DATA)
        return site == SITE_RAISE ? EVIDENCE_FOR : EVIDENCE_NONE;
    return site == SITE_REQUIRE && type == RUBY_T_STRING ? EVIDENCE_FOR : EVIDENCE_AGAINST;
}

// The time at which a pause begins goes next to the counter that it will be added to.
static __always_inline __u32 site_of_clock(const struct counter_layout *counters, __u64 operand,
                                           __u32 gc_flags)
{
    if (operand == counters->gc_ns[0] + GC_CLOCK_START)
        return gc_flags & RUBY_GC_MODE_MASK ? SITE_GC_STEP : SITE_GC_START;
    if (operand == counters->gc_ns[1] + GC_CLOCK_START)
        return SITE_GC_STEP;
    // GC::Profiler reads that clock too. It matters only where one counter is divided by the hits.
    return !counters->gc_ns[1] && (gc_flags & RUBY_GC_RUNNING) ? SITE_IGNORED : SITE_GC_END;
}

// Comes before a hit is counted. Returns its site, which is SITE_IGNORED unless it is to be
// believed.
__noinline int probe_prove(__u32 index, __u32 at, __u64 first, __u64 second, __u64 operand)
{
    struct probe_slot *slot = bpf_map_lookup_elem(&slots, &index);
    __u64 checked = at;

    WALK_OPAQUE(checked);
    if (!slot || checked >= PROBE_MAX_PLACES)
        return SITE_IGNORED;
    struct probe_place *place = &slot->places[checked];
    const __u32 site = place->site;
    const __s32 credit = place->credit;
    enum evidence evidence = EVIDENCE_NONE;
    __u32 gc_flags = 0;

    if (site == SITE_GC_CLOCK || site == SITE_GC_SWEEP)
        memory_read(NULL, slot->counters.gc_flags, &gc_flags, sizeof(gc_flags));
    if (site == SITE_GC_CLOCK)
        return site_of_clock(&slot->counters, operand, gc_flags);
    if (site == SITE_GC_SWEEP)
        evidence = operand + GC_FLAGS == slot->counters.gc_flags &&
                           (gc_flags & (RUBY_GC_RUNNING | RUBY_GC_MODE_MASK)) ==
                               (RUBY_GC_RUNNING | RUBY_GC_MARKING)
                       ? EVIDENCE_FOR
                       : EVIDENCE_AGAINST;
    else if (site == SITE_RAISE || site == SITE_REQUIRE)
        evidence = weigh_arguments(site, first, second, operand);

    if (credit >= 0 && evidence == EVIDENCE_AGAINST)
        place->credit = credit - DOUBT;
    else if (credit >= 0 && credit < MAX_CREDIT && evidence == EVIDENCE_FOR)
        place->credit = credit + 1;
    return credit < 0 || evidence == EVIDENCE_AGAINST ? SITE_IGNORED : site;
}

__noinline int probe_is_genuine(__u32 cpu, __u32 site, __u64 operand)
{
    const struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    __u64 definition;
    __u64 function;

    if (!unwinder || (site != SITE_C_ENTRY && site != SITE_C_RETURN))
        return true;
    const struct raw_frame *leaf = &unwinder->walk.sample.frames[0];
    if (!unwinder->walk.sample.depth || leaf->iseq || unwinder->walk.distances[0])
        return false;
    if (site == SITE_C_RETURN || leaf->kind != RAW_FRAME_CODE)
        return true;
    return memory_read(NULL, leaf->entry + ENTRY_DEFINITION * sizeof(__u64), &definition,
                       sizeof(definition)) &&
           memory_read(NULL, definition + DEFINITION_FUNCTION * sizeof(__u64), &function,
                       sizeof(function)) &&
           function == operand;
}
