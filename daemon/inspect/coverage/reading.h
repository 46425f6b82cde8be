// Which of a process's methods have run, from what its VM has cached.
#pragma once

#include "profile/coverage.h"
#include "ruby/vm.h"

struct coverage_options {
    int64_t memory_limit;
    uint32_t max_methods;
    bool wants_gems;
};

struct coverage *coverage_read(const struct ruby *ruby, const struct coverage_options *options,
                               GError **error);
// The same in a worker, at low priority. `*cpu_ns` gets what that took, unless it failed.
struct coverage *coverage_read_in_worker(const struct ruby *ruby,
                                         const struct coverage_options *options, int64_t *cpu_ns,
                                         GError **error);
