// Stack frames, interned across the program: equal frames are one pointer. Safe on any thread.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FRAME_UNKNOWN      "(unknown)"
#define FRAME_TRUNCATED    "(truncated)"
#define FRAME_NOT_OBSERVED "(not observed)"
#define FRAME_GC           "(garbage collection)"
#define FRAME_MARKING      "(marking)"
#define FRAME_SWEEPING     "(sweeping)"
#define FRAME_GVL_WAIT     "(waiting for GVL)"
#define FRAME_CPU_WAIT     "(waiting for CPU)"
#define FRAME_ONLY_GEMS    "(gems that no app code called)"
#define FRAME_REQUIRE      "(require " // the feature and ")" follow
#define FRAME_C_FILE       "<cfunc>"
#define FRAME_KERNEL_FILE  "[kernel]"

#define FRAME_NO_LINE INT32_MIN

// Where a file's machine code lies, in the file's own addresses.
struct native_file {
    const char *build_id; // "" if it has none
    uint64_t start;
    uint64_t limit;
    uint64_t offset;
};

struct function {
    const char *name; // valid UTF-8, like `file`
    const char *file;
    int32_t first_line;
    // A line of 0 mostly means none, but code that `eval` compiles may begin at any line.
    bool begins_at_zero;
    const struct native_file *native; // NULL unless it is machine code from a file
};

struct frame {
    const struct function *function;
    int32_t line;
    uint64_t address; // in a native file
};

// Each returns a new reference.
const struct function *function_get(const char *name, const char *file, int32_t first_line);
const struct function *function_get_at_zero(const char *name, const char *file);
const struct frame *frame_get(const struct function *function, int32_t line);
const struct frame *frame_get_native(const char *name, const char *path,
                                     const struct native_file *file, uint64_t address);
// A frame that stands for no source code, such as FRAME_UNKNOWN.
const struct frame *frame_get_marker(const char *name);
const struct frame *frame_ref(const struct frame *frame);

// These give FRAME_NO_LINE where there is none; 0 and negative lines are real.
int32_t function_line(const struct function *function);
int32_t frame_line(const struct frame *frame);

void function_unref(const struct function *function);
void frame_unref(const struct frame *frame);
// How many different ones there are, in the whole program.
size_t frames_in_use(void);
// A new array of the frames under `leaf`, which it borrows too. Both are leaf first.
const struct frame **frames_under(const struct frame *leaf, const struct frame *const *stack,
                                  uint32_t depth);
// The end of a function's name, without any "block in ".
const char *method_of_block(const char *name);
