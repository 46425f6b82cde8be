// Keeps a timer, and the news of processes, on every online CPU as CPUs come and go.
#pragma once

#include <stdint.h>

#include <glib.h>

#include "kernel/kernel.h"
#include "kernel/process_news.h"

struct cpus;

// The listener hears of missed news whenever a CPU may have been without cover, so now too.
struct cpus *cpus_cover(const struct kernel *kernel, const struct news_listener *listener,
                        void *data, GError **error);
void cpus_free(struct cpus *cpus);

// Readable when there is news. It may be another after each update.
int cpus_news_fd(const struct cpus *cpus);
// Hands over the news, and covers the CPUs that have come online. For those, kernel_fd() turns
// readable.
void cpus_update(struct cpus *cpus, int64_t now_ns);
// When the next update is due, or INT64_MAX. Ask after draining the kernel's ring.
int64_t cpus_due_ns(const struct cpus *cpus);
