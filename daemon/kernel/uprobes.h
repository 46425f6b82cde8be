// A set of probes in one process. Making and freeing one both block.
//
// From Linux 6.10 a multi-link holds the whole set, and takes it out at once. Before that each
// probe is a perf event, and taking out each costs a few of the kernel's grace periods. Either way
// the kernel restores the code and the semaphores when the descriptors close, however the daemon
// ends.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <glib.h>

#include "bpf/events.h"

#define UPROBES_MULTI_ATTACH_TYPE 48 // BPF_TRACE_UPROBE_MULTI, which older headers lack

struct uprobes {
    uint32_t count;
    int fds[PROBE_MAX_PLACES];
};

struct uprobe_list {
    pid_t pid;
    uint32_t count;
    // In the file. A semaphore's is 0 if there is none.
    uint64_t offsets[PROBE_MAX_PLACES];
    uint64_t semaphores[PROBE_MAX_PLACES];
};

bool uprobes_have_multi_links(void);
// False, with errno set, on failure.
bool uprobes_attach(struct uprobes *uprobes, int program_fd, bool as_multi_link, int file_fd,
                    const struct uprobe_list *list);
void uprobes_detach(struct uprobes *uprobes);
