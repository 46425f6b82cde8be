// One Ruby process, from when it maps Ruby until it execs or exits. The sampler's thread only.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/records.h"
#include "process/code_map.h"
#include "ruby/stack.h"
#include "sampler/known_callers.h"
#include "sampler/labeller.h"
#include "sampler/sampler.h"

// The daemon's budgets, which all targets draw on.
struct target_budgets {
    struct read_budget reads;
    struct code_caches *names;
    struct known_callers *callers;
};

struct target {
    struct target_budgets *budgets;
    struct ruby ruby; // with a VM while it is profiled
    enum process_status status;
    char *reason;
    int64_t found_ns;
    struct ruby_image *image; // NULL until it is found

    // Until it is profiled:
    uint32_t attempts; // of which the first also pays for reading the interpreter
    int64_t next_attempt_ns;
    int64_t unproven_since_ns;

    // From then on:
    uint64_t instance; // as in its registration
    uint64_t vm_id;
    pid_t parent; // as it was opened; 0 for a fork that we saw
    struct fork_site fork_site;
    struct code_cache *code;
    struct code_map code_map;
    GData *attached; // by sources, each under its own name

    struct labeller *labeller;
};

struct target *target_new(pid_t pid, struct target_budgets *budgets,
                          struct labeller_context *labelling);
void target_free(struct target *target);
void target_set_profiled(struct target *target, struct ruby_vm *vm,
                         const struct registration *registration);
// From now on it draws on its parent's account and, `with_names`, borrows from its names.
void target_join_family(struct target *target, struct target *parent, bool with_names);
// Takes on what its parent knew, in case it is gone before it can be asked.
void target_inherit(struct target *target, const struct target *parent);
// Whether a fork has gone on to run Ruby. Until then its VM describes its parent's threads, and
// after a vfork is its parent's.
bool target_runs_own_vm(const struct target *target);

// Names the stack and fills in `sample`, which borrows from both.
void target_name_sample(struct target *target, const struct raw_sample *raw,
                        struct ruby_stack *stack, struct sample *sample);
// The same for a timer's sample, which also gets the label `mode`. If there is a `parent`, it
// is asked for what the process itself can no longer tell.
void target_name_cpu_sample(struct target *target, struct target *parent,
                            const struct raw_sample *raw, struct ruby_stack *stack,
                            struct sample *sample);
