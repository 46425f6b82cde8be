// Turns a sample's registers and copy of the stack into frames of machine code. It holds the files
// that it has met, for all processes.
#pragma once

#include "base/cancel.h"
#include "bpf/records.h"
#include "native/symbols.h"
#include "process/code_map.h"
#include "profile/frame.h"

#define NATIVE_MAX_USER_FRAMES 128
#define NATIVE_MAX_FRAMES      (RAW_MAX_KERNEL_FRAMES + NATIVE_MAX_USER_FRAMES + 1)
#define NATIVE_MAX_LOOPS       4
#define NATIVE_MAX_METHODS     3

// Where the Ruby frames take over. Each is any address in a function, or 0.
struct native_bounds {
    bool runs_ruby;                       // else the whole stack is taken
    uint64_t loops[NATIVE_MAX_LOOPS];     // of the interpreter
    uint64_t leaf_method;                 // if the leaf is a C method: the outermost to show
    uint64_t methods[NATIVE_MAX_METHODS]; // of C methods further out, which have frames already
    struct elf_range interpreter;
};

struct native_process {
    const struct memory *memory;
    struct code_map *code_map;
};

struct native_unwinder;

// Takes the kernel's symbols. It waits for a library's tables only until `hurry` is asked, and cuts
// stacks short at that library until they come.
struct native_unwinder *native_unwinder_new(struct symbols *kernel, struct cancel hurry);
void native_unwinder_free(struct native_unwinder *unwinder);

// Leaf first. Returns how many; they are borrowed until the next call.
uint32_t native_unwind(struct native_unwinder *unwinder, const struct native_process *process,
                       const struct raw_native *native, const struct native_bounds *bounds,
                       const struct frame *frames[NATIVE_MAX_FRAMES]);
