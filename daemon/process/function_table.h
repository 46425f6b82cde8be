// The functions of an ELF file, by .eh_frame_hdr, which stripping keeps. libdw does not say where a
// function starts.
#pragma once

#include "process/elf_file.h"

struct function_row;

// It points into the file's data.
struct function_table {
    const struct function_row *rows;
    uint32_t count;
    uint64_t address;
};

// It is empty if the file has none. False if libdw might read it in another way than we do.
bool function_table_read(const struct elf_file *file, struct function_table *table);
// The address of a function's entry in .eh_frame.
uint64_t function_table_entry(const struct function_table *table, uint32_t index);
// The last start of a function at or below the address; 0 if there is none.
uint64_t function_table_start(const struct function_table *table, uint64_t address);
// The function that holds the address; of size 0 if none does.
struct elf_range function_table_range(const struct function_table *table,
                                      const struct elf_file *file, uint64_t address);
