// Some places were inferred from the code, so each hit there must prove itself.
#pragma once

#include "bpf/tally.h"

#define DEFINITION_FUNCTION 1 // the word of a C method's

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
