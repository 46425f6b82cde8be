// The BPF programs that look at threads for requests (bpf/requests.bpf.c), loaded.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "bpf/request.h"
#include "kernel/kernel.h"

struct request_looks;

// Slow, so not for the sampler's thread. Nothing is attached yet.
struct request_looks *request_looks_load(const struct kernel *kernel, GError **error);
void request_looks_unload(struct request_looks *looks);
int request_looks_ring_fd(const struct request_looks *looks);
// Events that found the ring full, and threads or fibers that found their map full.
uint64_t request_looks_lost(const struct request_looks *looks);
// The longest that a thread runs with no timer's look, by the scheduler's tick.
int64_t request_looks_tick_ns(const struct request_looks *looks);

// Looks at switches and timers. It does nothing if they are on already.
bool request_looks_start(struct request_looks *looks, GError **error);
// Looks at system calls too. Every call on the host pays a little for that.
bool request_looks_watch_calls(struct request_looks *looks, bool wanted, GError **error);
// Ends all looks. The kernel forgets its threads, its fibers and which stacks it has sent.
void request_looks_stop(struct request_looks *looks);

bool request_looks_have_fiber(const struct request_looks *looks,
                              const struct request_fiber_key *key);
void request_looks_forget_fiber(const struct request_looks *looks,
                                const struct request_fiber_key *key);
