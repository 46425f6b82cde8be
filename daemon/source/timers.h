// A timer on each CPU that runs the BPF sampler.
#pragma once

#include <stdint.h>

#include <glib.h>

#include "source/kernel.h"

struct timers;

struct timers *timers_start(const struct kernel *kernel, int64_t period_ns, GError **error);
void timers_stop(struct timers *timers);
