// What an instruction does to the leaf frame, or to `ec->cfp`, which points at it.
#pragma once

#include "bpf/walk/object.h"

enum frame_access {
    ACCESS_NONE,
    ACCESS_FILLS_FRAME,
    ACCESS_SETS_POINTER,
    ACCESS_SUBTRACTS_FROM_POINTER,
    ACCESS_LEAVES, // it calls, returns or jumps to code that cannot be seen from here
};

WALK_INLINE enum frame_access access_of_store(__u64 address, __u64 size, __u64 frame,
                                              __u64 frame_pointer)
{
    if (frame_pointer - address < size)
        return ACCESS_SETS_POINTER;
    return frame + FRAME_ISEQ * sizeof(__u64) - address < size ||
                   frame + FRAME_ENVIRONMENT * sizeof(__u64) - address < size
               ? ACCESS_FILLS_FRAME
               : ACCESS_NONE;
}
