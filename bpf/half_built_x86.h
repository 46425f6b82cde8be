// Finds the stores of half_built.h in x86-64 code. No decoder is needed: any bytes that read as
// such a store, with the registers as they are, are one.
#pragma once

#include "bpf/frame_access.h"

// The length of YJIT's `sub [r12 + cfp], size`, after which no register holds the frame yet.
#define CODE_BEHIND 6
#define CODE_AHEAD  64

struct interrupted {
    __u64 ip;            // 0 unless it was in user space
    __u64 registers[16]; // by their numbers in machine code
    __u8 code[CODE_BEHIND + CODE_AHEAD + 10];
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

    if (is_subtraction && address == frame_pointer)
        return ACCESS_SUBTRACTS_FROM_POINTER;
    return access_of_store(address, is_vector ? 16 : 8, frame, frame_pointer);
}
