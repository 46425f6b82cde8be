// Finds the stores of half_built.h in arm64 code, by following it from the interrupted instruction.
//
// A conditional branch counts as not taken, which leads through the loop that clears a frame's
// locals and out of it. A store counts only if its base register still has the value that was
// saved, since a register that holds the running frame is often about to get the next one.
#pragma once

#include "bpf/frame_access.h"

// In Debian's Ruby 2.7, `ep` is stored up to 24 instructions after the frame is published.
#define STEPS_AHEAD      32
#define INSTRUCTION_SIZE 4

struct interrupted {
    __u64 ip;            // 0 unless it was in user space
    __u64 registers[32]; // x0 to x30, and sp
    __u64 next;          // the instruction to look at
    __u32 overwritten;   // a bit for each register that an instruction on the way has written
};

// A load or store at a register and a constant: LDR, STR, LDUR, STUR, LDP and STP, of any width.
struct transfer {
    __s64 offset;
    __u64 size;
    __u32 targets; // a bit for each register that it writes
    bool is_store;
};

WALK_INLINE void interrupted_save(struct interrupted *to, const __u64 *registers)
{
#ifdef __bpf__
#pragma unroll
#endif
    for (__u32 i = 0; i < sizeof(to->registers) / sizeof(__u64); i++)
        to->registers[i] = ((const volatile __u64 *)registers)[i];
}

WALK_INLINE void interrupted_rewind(struct interrupted *state)
{
    state->next = state->ip;
    state->overwritten = 0;
}

WALK_INLINE __u32 field_of(__u32 word, __u32 lowest, __u32 bits)
{
    return word >> lowest & ((1U << bits) - 1);
}

WALK_INLINE __s64 signed_field_of(__u32 word, __u32 lowest, __u32 bits)
{
    return (__s32)(word << (32 - lowest - bits)) >> (32 - bits);
}

WALK_INLINE __u32 register_bit(__u32 word, __u32 lowest)
{
    return 1U << field_of(word, lowest, 5);
}

// Mode 3 adds the offset to the base register before the transfer, and mode 1 after it.
WALK_INLINE struct transfer transfer_in_mode(struct transfer transfer, __u32 word, __u32 mode)
{
    if (mode & 1)
        transfer.targets |= register_bit(word, 5);
    if (mode == 1)
        transfer.offset = 0;
    return transfer;
}

WALK_INLINE struct transfer transfer_of_pair(__u32 word)
{
    const bool is_vector = field_of(word, 26, 1);
    const bool is_store = !field_of(word, 22, 1);
    const __s64 width = 4 << (is_vector ? field_of(word, 30, 2) : field_of(word, 31, 1));
    const struct transfer transfer = {
        .offset = signed_field_of(word, 15, 7) * width,
        .size = 2 * width,
        .targets = is_store || is_vector ? 0 : register_bit(word, 0) | register_bit(word, 10),
        .is_store = is_store,
    };

    return transfer_in_mode(transfer, word, field_of(word, 23, 2));
}

WALK_INLINE struct transfer transfer_of_one(__u32 word)
{
    const bool is_vector = field_of(word, 26, 1);
    const bool is_store = !(is_vector ? field_of(word, 22, 1) : field_of(word, 22, 2));
    const bool is_scaled = field_of(word, 24, 1);
    const __s64 size = is_vector && field_of(word, 23, 1) ? 16 : 1 << field_of(word, 30, 2);
    const struct transfer transfer = {
        .offset = is_scaled ? field_of(word, 10, 12) * size : signed_field_of(word, 12, 9),
        .size = size,
        .targets = is_store || is_vector ? 0 : register_bit(word, 0),
        .is_store = is_store,
    };

    return transfer_in_mode(transfer, word, is_scaled ? 0 : field_of(word, 10, 2));
}

WALK_INLINE enum frame_access access_of_transfer(struct interrupted *state, __u32 word,
                                                 struct transfer transfer, __u64 frame,
                                                 __u64 frame_pointer)
{
    const bool is_known = !(state->overwritten & register_bit(word, 5));
    __u64 base = word >> 5;

    state->overwritten |= transfer.targets;
    if (!transfer.is_store || !is_known)
        return ACCESS_NONE;
    WALK_OPAQUE(base);
    return access_of_store(state->registers[base & 31] + transfer.offset, transfer.size, frame,
                           frame_pointer);
}

// What the next instruction would do. It moves on to the one after.
WALK_INLINE enum frame_access access_next(const struct memory *memory, struct interrupted *state,
                                          __u64 frame, __u64 frame_pointer)
{
    __u32 word;

    if (!memory_read(memory, state->next, &word, sizeof(word)))
        return ACCESS_LEAVES;
    const bool is_jump = (word & 0xfc000000) == 0x14000000;
    const bool is_conditional = // B.cond; CBZ, CBNZ, TBZ and TBNZ
        (word & 0xff000000) == 0x54000000 || (word & 0x7c000000) == 0x34000000;
    state->next += (is_jump ? signed_field_of(word, 0, 26) : 1) * INSTRUCTION_SIZE;

    if (is_jump || is_conditional)
        return ACCESS_NONE;
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfe000000) == 0xd6000000) // BL; BLR, BR, RET
        return ACCESS_LEAVES;
    if ((word & 0x3a000000) == 0x28000000)
        return access_of_transfer(state, word, transfer_of_pair(word), frame, frame_pointer);
    if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000)
        return access_of_transfer(state, word, transfer_of_one(word), frame, frame_pointer);
    // Nearly all the others name their result here. That of SIMD is mostly in another set.
    if ((word & 0x0c000000) != 0x0c000000)
        state->overwritten |= register_bit(word, 0);
    return ACCESS_NONE;
}
