// The labels that say what a pause of the collector did, and why.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sampler/held.h"

// Sets `phase` and, if `cause` is known, `kind` and `reason`. `cause` is as in a raw_sample.
void gc_labels_set(struct held *held, bool is_sweep, uint16_t cause);
