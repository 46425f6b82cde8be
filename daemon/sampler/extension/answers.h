// The code and the contexts of one process that its extension has asked about, by number.
//
// Equal code gets one number, even at other addresses, so that a loop of `eval`s or a collection
// adds nothing to the process's tree. The names are kept here, as they must outlast the process.
#pragma once

#include "extension/protocol.h"
#include "ruby/code.h"
#include "ruby/reader.h"
#include "sampler/target.h"

// For all processes together.
struct answer_tools {
    struct ruby_reader *reader;
    size_t bytes;
};

struct answers;

// A thread, and the request or job that it serves.
struct call_context {
    uint32_t tid;
    const struct labels *labels;
};

// `tools` must outlive it.
struct answers *answers_new(struct answer_tools *tools, pid_t pid);
void answers_free(struct answers *answers);

// The asking thread waits meanwhile. CODE_UNKNOWN if it cannot be read, or if there is no room.
uint32_t answers_give(struct answers *answers, struct target *target,
                      const struct call_question *question);
// Whether some question found no room.
bool answers_are_full(const struct answers *answers);

// NULL if no code has that number.
struct code *answers_code(const struct answers *answers, uint32_t number);
// Its labels are borrowed, and are `process` with the context's own.
struct call_context answers_context(struct answers *answers, uint32_t number,
                                    const struct labels *process);
