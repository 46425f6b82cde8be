// The kernel's walk, from outside: a raw sample of a thread that is not on a CPU. It is only true
// if the thread stayed off throughout, which the caller must make sure of after each step.
#pragma once

#include "bpf/records.h"
#include "ruby/vm.h"

struct ruby_reader;

struct ruby_reader *ruby_reader_new(void);
void ruby_reader_free(struct ruby_reader *reader);

// Copies the frames of an execution context. The caller fills in the sample's ids and time. It is
// borrowed until the next copy, and empty if the context has no stack.
struct raw_sample *ruby_reader_copy(struct ruby_reader *reader, const struct ruby *ruby,
                                    uint64_t context, bool skips_leaf);
// The same for a parked M:N thread, whose switches nobody counts: it can run and park again at the
// same place within one copy. NULL unless several copies agree, with the thread parked after each.
struct raw_sample *ruby_reader_copy_parked(struct ruby_reader *reader, const struct ruby *ruby,
                                           uint64_t thread, uint64_t context);
// Adds an unnamed leaf, for a C method that is about to be called.
void ruby_reader_add_leaf(struct ruby_reader *reader);
// Gives them their identities, and the sample its entry points.
void ruby_reader_identify(struct ruby_reader *reader, const struct ruby *ruby);
// A sample with only the thread's name and one unknown frame.
struct raw_sample *ruby_reader_give_up(struct ruby_reader *reader, const struct ruby *ruby,
                                       uint64_t thread);
// A sample with the thread's name, and no frames.
struct raw_sample *ruby_reader_copy_name(struct ruby_reader *reader, const struct ruby *ruby,
                                         uint64_t thread);

// Where a frame lies on its stack, and what ran there. All 0 for one that is not code.
struct control_frame {
    uint64_t address;
    uint64_t iseq; // 0 for a C method
    uint64_t entry;
};

// Of the last copy's raw frame at `index`.
struct control_frame ruby_reader_control_frame(const struct ruby_reader *reader, uint32_t index);

// Stands for the control frames of a stack, to tell with one read that they have not changed.
struct stack_print {
    uint64_t start;
    uint64_t size;
    uint64_t hash;
};

// Of the last copy. That of an empty or a very deep stack never holds.
struct stack_print ruby_reader_print(const struct ruby_reader *reader);
bool stack_print_holds(const struct stack_print *print, const struct ruby *ruby);
