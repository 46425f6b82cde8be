// The places in an ELF file where a probe can safely go: each is known to start an instruction.
#pragma once

#include "bpf/events.h"
#include "process/elf_file.h"

struct usdt_note {
    const char *provider;
    const char *name;
    const char *arguments;
    uint64_t address;
    uint64_t semaphore; // 0 if it has none
};

// An array of `struct usdt_note`, whose strings are the file's.
GArray *elf_usdt_notes(const struct elf_file *file);
// Reads the `index`th of a note's arguments. False unless it is a word in a register or beside one.
bool usdt_operand(const char *arguments, size_t index, struct probe_operand *operand);
// An array of uint64_t: the addresses of the function's return instructions.
GArray *elf_returns(const struct elf_file *file, struct elf_range function);
