// A running CRuby VM: where its parts are, found by search and then proven.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "bpf/walk/abi.h"
#include "process/memory.h"
#include "ruby/binary.h"
#include "ruby/threads.h"

// Reference-counted, as a fork has its parent's addresses.
struct ruby_vm {
    const struct ruby_layout *layout;
    struct ruby_version version;
    struct walk_layout walk;
    struct counter_layout counters;
    struct thread_places threads;
    struct elf_range code; // the interpreter's, as loaded
    struct elf_range data;
    uint64_t vm_variable;
    uint64_t environ_variable; // each is 0 if the binary has none
    uint64_t environ_import;
    uint64_t symbol_names; // address of the variable that holds every ID's name
    // Before 3.3, what leads to a class's hidden instance variables:
    uint64_t class_path_id;
    uint64_t attached_id;
    uint64_t shapes;
    // Found on first use:
    uint64_t program_names; // address of the script's name and, after it, $0
    uint64_t encodings;     // address of the first encoding's name, or of a pointer to its entry
    bool encodings_indirect;
    bool encodings_searched;
    uint32_t description_serial; // of the ID RUBY_DESCRIPTION
    uint64_t object_constants;   // address of the pointer to the table that has it
};

// One process that runs a VM.
struct ruby {
    struct memory memory;
    struct ruby_vm *vm;
};

// Fails with ERROR_NOT_READY if no VM runs yet, and with ERROR_UNSUPPORTED if there is one that
// does not pass the proof, which a VM that is still booting does not either.
struct ruby_vm *ruby_vm_attach(pid_t pid, const struct ruby_image *image, GError **error);
// For another thread, or from another process: it holds no pointer but to its layout.
struct ruby_vm *ruby_vm_copy(const struct ruby_vm *vm);
struct ruby_vm *ruby_vm_ref(struct ruby_vm *vm);
void ruby_vm_unref(struct ruby_vm *vm);

// 0 if it cannot be read.
uint64_t ruby_vm_main_thread(const struct ruby *ruby);
// False after an exit or an exec, and never for a shortage of our own.
bool ruby_vm_is_running(const struct ruby *ruby);
// The script that Ruby started with, and $0. Each is NULL if unknown.
void ruby_vm_program_names(const struct ruby *ruby, char **script, char **program);
