// libdw trusts call frame information: six bytes that name register 2^26 make it allocate a
// gigabyte, and one more byte copies that. So it gets only what a compiler could have written.
#pragma once

#include "process/elf_file.h"

struct cfi_check {
    const unsigned char *ident; // the file's e_ident
    Elf_Data *frames;           // .eh_frame
    uint64_t budget;            // of bytes to look at, since entries may overlap
};

// Every entry, from the first on.
bool cfi_check_all(struct cfi_check *check);
// The entry at an offset that the search table gives.
bool cfi_check_at(struct cfi_check *check, uint64_t offset);
