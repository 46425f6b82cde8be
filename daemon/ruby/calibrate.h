// The searches that fill in a VM's walk layout, each from the VM and its main thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ruby/vm.h"

// The way from a thread pointer to the Ruby thread (thread_slot.c).
bool calibrate_thread_slot(const struct ruby *ruby, uint64_t thread,
                           const struct elf_segments *segments);
// These leave zeros if they find nothing: samples then lack thread names or the collector's frames.
void calibrate_thread_name(const struct ruby *ruby, uint64_t thread);
void calibrate_collector(const struct ruby *ruby, uint64_t thread);
