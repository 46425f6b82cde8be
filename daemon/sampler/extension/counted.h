// One process whose extension has called, from then until all that it counted is handed out.
#pragma once

#include "sampler/extension/harvest.h"
#include "sampler/source.h"

// What all processes share.
struct counting_tools {
    const struct source_context *context;
    const struct profile_type *type; // that is wanted now, or NULL
    struct answer_tools answers;
    struct ruby_stack *stack;
    uint64_t lost;
};

struct counted {
    struct counting_tools *tools;
    struct harvest harvest;
    uint64_t instance; // 0 until it has had its welcome
    int64_t since_ns;  // when it called, and then the last harvest
    uint64_t lost;
    bool has_ended;
};

// Takes the file.
struct counted *counted_new(struct counting_tools *tools, pid_t pid, struct call_file *file);
void counted_free(struct counted *counted);

// Answers its open question, if that can be done yet.
void counted_answer(struct counted *counted);
// Sees whether it has ended, and then hands out its counts.
void counted_update(struct counted *counted, int64_t now_ns);

// Why a Ruby cannot count its own calls, or NULL.
const char *counted_obstacle(const struct target *target);
void counted_leave_out(const struct counting_tools *tools, pid_t pid, const char *reason);
