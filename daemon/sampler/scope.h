// Which processes may be sampled, when the user named some.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "kernel/kernel.h"

// Adds the roots and the descendants that they have now; the kernel adds later ones.
void scope_seed(struct kernel *kernel, const pid_t *roots, size_t count);
bool scope_is_alive(const struct kernel *kernel);
