// An ELF file that a target has mapped: untrusted, and read only as far as needed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <glib.h>
#include <libelf.h>

#define ELF_MAX_TABLE_SIZE (16U << 20)

struct elf_file;

// Addresses are the file's own, before it is loaded.
struct elf_range {
    uint64_t start;
    uint64_t size;
};

struct elf_segments {
    bool is_program;    // not a shared library
    uint64_t code_skew; // address less file offset, in the segment of code
    struct elf_range code;
    struct elf_range data; // writable, and still so after relocation
    uint64_t tls_size;
};

// NULL unless it is an ELF file for this machine. `fd` stays the caller's and must outlive it.
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);

const struct elf_segments *elf_file_segments(const struct elf_file *file);
// Sets each address that is still 0 from the exported symbols or, with `private`, from .symtab.
void elf_file_find_symbols(const struct elf_file *file, bool private, const char *const *names,
                           uint64_t *addresses, size_t count);
// Those exported or, with `private`, in .symtab. `name` lasts as long as the file is open.
void elf_file_each_function(const struct elf_file *file, bool private,
                            void (*visit)(const char *name, struct elf_range range, void *data),
                            void *data);
// Where the loader stores the address of something that the file imports; 0 if nowhere.
uint64_t elf_file_find_import(const struct elf_file *file, const char *name);
// The same for a function that the file calls through a stub.
uint64_t elf_file_find_stub_import(const struct elf_file *file, const char *name);
// Of size 0 if there is no such section.
struct elf_range elf_file_section(const struct elf_file *file, const char *name);
// NULL if there is none, or it is too big to be read.
Elf_Scn *elf_file_find_section(const struct elf_file *file, const char *name);
Elf *elf_file_handle(const struct elf_file *file);
// UINT64_MAX if the address has no bytes in the file.
uint64_t elf_file_offset(const struct elf_file *file, uint64_t address);
// The reverse.
uint64_t elf_file_address(const struct elf_file *file, uint64_t offset);
// A new string in hexadecimal, or NULL.
char *elf_file_build_id(const struct elf_file *file);
// Whether libdw may be given its call frame information, all of which it reads at once.
bool elf_file_has_modest_frames(const struct elf_file *file);
bool elf_file_read(const struct elf_file *file, uint64_t address, void *to, size_t size);

typedef struct elf_file elf_file_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(elf_file_t, elf_file_close)
