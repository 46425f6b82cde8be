// Telling CRuby's machine code from any other, whatever its file is called.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "process/elf_file.h"
#include "process/maps.h"
#include "ruby/layout.h"
#include "ruby/sites.h"

// Variables that shorten the search for the VM. Any of them may be stripped.
enum ruby_variable {
    VARIABLE_VERSION,
    VARIABLE_OBJECT_CLASS,
    VARIABLE_VM,
    VARIABLE_ENVIRON,
    VARIABLE_COUNT,
};

// A libruby, or a program with Ruby linked in. Addresses are the file's own.
struct ruby_binary {
    struct ruby_version version;
    struct elf_segments segments;
    uint64_t variables[VARIABLE_COUNT]; // 0 if there is no symbol
    uint64_t environ_import; // where the loader puts the address of `environ`, if it does
    struct ruby_sites sites;
};

// A binary as one process has it loaded. Reference-counted, for its forks.
struct ruby_image {
    struct ruby_binary binary;
    uint64_t bias;                // added to the file's addresses
    struct mapping mapping;       // of its code
    bool is_refuted[PROBE_KINDS]; // by the hits at its sites, which are then not used again
};

// False if the mapping is too small to be Ruby, which takes no system call to tell.
bool ruby_could_be_in(const struct mapping *mapping);
// `binary` must start zeroed. False if the file is not Ruby.
bool ruby_binary_read(int fd, struct ruby_binary *binary);

// Fails with ERROR_NOT_RUBY if the process has none mapped. It remembers the files that it has
// looked into, so only one thread may use it.
struct ruby_image *ruby_image_find(pid_t pid, GError **error);
struct ruby_image *ruby_image_new(const struct ruby_binary *binary, const struct mapping *mapping);
struct ruby_image *ruby_image_ref(struct ruby_image *image);
void ruby_image_unref(struct ruby_image *image);
