// The labels of one process and of its samples. The sampler's thread only.
#pragma once

#include <stdbool.h>

#include "bpf/records.h"
#include "profile/labels.h"
#include "profile/version_log.h"
#include "ruby/vm.h"

struct labeller;

// What all labellers share.
struct labeller_context {
    GThreadPool *revision_pool;
    struct version_log *ended; // what processes were and are no more, on the monotonic clock
};

struct labeller *labeller_new(pid_t pid, struct labeller_context *context);
void labeller_free(struct labeller *labeller);
void labeller_set_version(struct labeller *labeller, const struct ruby_version *version);
// What the REVISION file in its working directory said, as it was opened. Both may be NULL.
void labeller_set_revision(struct labeller *labeller, const char *directory, const char *revision);
// Adds the time from when it got its present version, on the monotonic clock.
void labeller_log_version(const struct labeller *labeller, struct version_log *log, int64_t to_ns);
// A fork starts with its parent's labels, and may be gone before it can be asked for its own.
void labeller_inherit(struct labeller *labeller, const struct labeller *parent);

// These are borrowed, until the next call. The first reads the process afresh.
const struct labels *labeller_of_process(struct labeller *labeller, const struct ruby *ruby);
const struct labels *labeller_of_late(struct labeller *labeller, const struct ruby *ruby);
// Samples keep the labels of a process that runs up to date. This reads one that has had none at
// most every two minutes, once it is no longer young.
const struct labels *labeller_of_idle(struct labeller *labeller, const struct ruby *ruby);
const struct labels *labeller_of_sample(struct labeller *labeller, const struct ruby *ruby,
                                        const struct raw_sample *sample, const char *mode);
// A new string: "" for a class without a name. NULL if it cannot be read.
char *labeller_class_name(struct labeller *labeller, const struct ruby *ruby, uint64_t klass,
                          uint64_t key);
