// All BPF programs are one object. The timers load an instance of it at start; probes, wall time,
// page faults and requests each load another when they are first wanted, so that unused they cost
// nothing.
#pragma once

#include <bpf/libbpf.h>

#include "bpf/records.h"
#include "bpf/schedule.h"
#include "rbloupe.skel.h"

// With every program off, and the maps that only some programs use at their smallest.
struct rbloupe_bpf *instance_open(void);
// The same, with the settings, the registrations and the memo of the timers' instance.
struct rbloupe_bpf *instance_open_beside(const struct rbloupe_bpf *timers);

int instance_ring_fd(const struct rbloupe_bpf *bpf);
// Records that found its ring or a map full.
uint64_t instance_lost(const struct rbloupe_bpf *bpf);

// The whole of an array, or NULL.
void *instance_map(const struct bpf_map *map);
void instance_unmap(const struct bpf_map *map, void *memory);

// Sizes a hash map that is mostly empty. Where that is safe, only its entries in use take memory.
void instance_size_sparse(struct bpf_map *map, uint32_t entries);
