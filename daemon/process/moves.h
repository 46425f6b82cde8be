// Machine code as the moves that it makes between registers and memory.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>

#define MOVE_NO_REGISTER 63

enum instruction_set {
    INSTRUCTIONS_X86_64,
    INSTRUCTIONS_ARM64,
};

struct machine_code {
    enum instruction_set set;
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

enum move_kind {
    MOVE_OTHER,
    MOVE_LOAD,
    MOVE_STORE,
    MOVE_STORE_ZERO,
    MOVE_TRANSFER, // a jump, a call, a return or a trap
};

// Told on x86-64 only.
enum jump_kind {
    JUMP_OTHER,
    JUMP_ALWAYS,  // a return too
    JUMP_IF_ZERO, // that is, if the register `base` is
    JUMP_UNLESS_ZERO,
};

// One instruction. General registers go by their places among those that the kernel saves.
struct move {
    uint64_t address;
    uint64_t changed; // a bit for each register that it may write
    enum move_kind kind;
    // A load or a store is of `size` bytes at a register plus `offset`:
    uint8_t base;
    uint8_t size;
    int32_t offset;
    // Of a transfer:
    enum jump_kind jump;
    uint64_t target; // 0 unless it is fixed
};

// An array of struct move. The code must start with an instruction, and then each move does, as
// they end where that is in doubt. A store is of zero if that shows since the last transfer.
GArray *moves_decode(const struct machine_code *code);
