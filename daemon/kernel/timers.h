// The timers on each CPU that run the BPF sampler.
#pragma once

#include <stdbool.h>

#include <glib.h>

#include "kernel/kernel.h"

struct timers;

// None runs yet.
struct timers *timers_new(const struct kernel *kernel);
// Starts them on each online CPU that has none, or that lost its own by going offline.
bool timers_cover(struct timers *timers, GError **error);
void timers_free(struct timers *timers);
