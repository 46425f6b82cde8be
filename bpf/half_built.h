// Tells whether the timer interrupted the VM between publishing a frame and filling it in.
//
// Before 3.4 on x86-64, the interpreter or YJIT may move `ec->cfp` first. For a few instructions
// the leaf is then whatever was last called at that depth, whole and plausible, under the wrong
// caller. Nothing in memory gives it away, but the code does: it is about to store into that
// frame's `iseq` or `ep`, which it never does to a frame that is running. No decoder is needed to
// see that. Any bytes that read as such a store, with the registers as they are, are one.
#pragma once

#include "bpf/walk/object.h"

// The length of YJIT's `sub [r12 + cfp], size`, after which no register holds the frame yet.
#define CODE_BEHIND 6
#define CODE_AHEAD  64

struct interrupted {
    __u64 ip;            // 0 unless it was in user space
    __u64 registers[16]; // by their numbers in machine code
    __u8 code[CODE_BEHIND + CODE_AHEAD + 10];
};

enum frame_access {
    ACCESS_NONE,
    ACCESS_FILLS_FRAME,
    ACCESS_SETS_POINTER,
    ACCESS_SUBTRACTS_FROM_POINTER,
};

static __always_inline void interrupted_save(struct interrupted *to, const __u64 *registers)
{
    static const __u8 saved_as[] = {10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0};

#pragma unroll
    for (__u32 i = 0; i < sizeof(saved_as); i++)
        to->registers[i] = ((const volatile __u64 *)registers)[saved_as[i]];
}

static __always_inline bool may_start_store(__u8 byte)
{
    return (byte & 0xf0) == 0x40 || byte == 0x0f;
}

// What the bytes at `at` would do, if they are `mov`, `movups` or `sub` to [register + byte].
static __always_inline enum frame_access access_at(const struct interrupted *state, __u64 at,
                                                   __u64 frame, __u64 frame_pointer)
{
    __u64 code = *(const __u64 *)&state->code[at];
    __u32 prefix = 0;

    if ((code & 0xf0) == 0x40) {
        prefix = code & 0xff;
        code >>= 8;
    }
    const __u8 opcode = code & 0xff;
    const bool is_vector = (code & 0xffff) == 0x110f;
    code >>= is_vector ? 16 : 8;
    const bool is_subtraction = opcode == 0x83 && (code & 0x38) == 0x28;
    const bool is_store =
        is_vector || ((prefix & 8) && (opcode == 0x89 || opcode == 0xc7 || is_subtraction));
    if (!is_store || (code & 0xc0) != 0x40)
        return ACCESS_NONE;

    __u64 base = (code & 7) | (prefix & 1) << 3;
    const __s8 displacement = (__s8)(code >> ((code & 7) == 4 ? 16 : 8));
    WALK_OPAQUE(base);
    const __u64 address = state->registers[base & 15] + displacement;

    if (address == frame_pointer)
        return is_subtraction ? ACCESS_SUBTRACTS_FROM_POINTER : ACCESS_SETS_POINTER;
    const __u64 size = is_vector ? 16 : 8;
    return frame + FRAME_ISEQ * sizeof(__u64) - address < size ||
                   frame + FRAME_ENVIRONMENT * sizeof(__u64) - address < size
               ? ACCESS_FILLS_FRAME
               : ACCESS_NONE;
}
