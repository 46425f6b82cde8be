// From one native frame's registers to its caller's, by the call frame information in .eh_frame.
#pragma once

#include "bpf/records.h"
#include "process/elf_file.h"

#define CFI_MAX_OPERATIONS 12 // the longest in use is that of a PLT

struct cfi_operation {
    uint8_t code;   // DW_OP_*
    uint8_t number; // of a register
    int32_t operand;
};

struct cfi_rule {
    enum {
        CFI_SAME,
        CFI_UNDEFINED,
        CFI_VALUE,
        CFI_SAVED_AT,
    } kind;
    uint8_t first;
    uint8_t count;
};

// What holds at one instruction: for the frame's address, then for each of ARCH_UNWOUND_REGISTERS.
struct cfi_step {
    struct cfi_rule rules[1 + ARCH_UNWOUND_COUNT];
    struct cfi_operation operations[CFI_MAX_OPERATIONS + 2 * ARCH_UNWOUND_COUNT];
    bool is_signal_frame;
};

// Registers by their DWARF numbers, and the copy of the stack that they point into.
struct cfi_state {
    uint64_t ip;
    uint64_t registers[ARCH_DWARF_REGISTERS];
    const struct raw_native *native;
};

struct cfi;

// `file` must outlive it. It is never NULL: a file without the information has no steps.
struct cfi *cfi_open(const struct elf_file *file);
void cfi_close(struct cfi *cfi);

// Both take the file's own addresses. The start of the function around one is 0 if unknown.
bool cfi_find_step(const struct cfi *cfi, uint64_t address, struct cfi_step *step);
uint64_t cfi_function_start(const struct cfi *cfi, uint64_t address);

struct cfi_state cfi_state_of(const struct raw_native *native);
// False if the copy of the stack ends, or the rules lead nowhere. The outermost frame sets `ip` to
// 0.
bool cfi_take_step(const struct cfi_step *step, struct cfi_state *state);
