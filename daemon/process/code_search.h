// The code of an ELF file, and which addresses it calls, jumps to and uses. It needs no symbols.
#pragma once

#include <string.h>

#include "process/elf_file.h"

struct code_search;

// Found by its bytes, so on x86-64 a rare one is no instruction. Probe only what was decoded.
struct code_reference {
    uint64_t address;          // within the instruction
    struct elf_range function; // of size 0 if it lies in none
    bool is_call;
};

// NULL if the code cannot be read, or is too big. `file` must outlive it.
struct code_search *code_search_new(const struct elf_file *file);
void code_search_free(struct code_search *code);

struct elf_range code_search_range(const struct code_search *code);
// The code from an address in that range on. CODE_SEARCH_MARGIN bytes either side of it can be
// read.
const uint8_t *code_search_bytes(const struct code_search *code, uint64_t address);
#define CODE_SEARCH_MARGIN 64

// Code has no alignment on x86-64.
static inline uint32_t code_search_word(const uint8_t *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

// An array of struct code_reference: the first few to that address.
GArray *code_search_references(const struct code_search *code, uint64_t target);
// The same for a function that the file imports, whether it is called directly or through a stub.
GArray *code_search_import_references(const struct code_search *code, const char *name);
// The function that holds the address; of size 0 if none does.
struct elf_range code_search_function(const struct code_search *code, uint64_t address);
// An array of struct move, for a function from this search. It is empty once too much was decoded.
GArray *code_search_decode(struct code_search *code, struct elf_range function);

typedef struct code_search code_search_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(code_search_t, code_search_free)
