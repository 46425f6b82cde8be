// Puts probes in and takes them out on threads of its own, so that the sampler's never waits.
#pragma once

#include "kernel/probes.h"
#include "kernel/uprobes.h"
#include "process/maps.h"

struct attacher;
struct attachment;

enum attachment_state {
    ATTACHMENT_PENDING,
    ATTACHMENT_IN_PLACE,
    ATTACHMENT_FAILED,
    ATTACHMENT_LEAVING,
    ATTACHMENT_GONE,
};

struct attachment_failure {
    bool was_opening; // the interpreter's file
    int cause;        // an errno value
};

// NULL, with errno set, on failure.
struct attacher *attacher_new(const struct probes *probes);
// Waits until every attachment, each of which must have been released, is gone.
void attacher_free(struct attacher *attacher);
// Readable once an attachment has changed state, until attacher_take_news() returns true.
int attacher_fd(const struct attacher *attacher);
bool attacher_take_news(struct attacher *attacher);

// Once `*is_lapsed` is set, the probes may come out by themselves; see kernel/watchdog.h.
struct attachment *attachment_start(struct attacher *attacher, const struct mapping *interpreter,
                                    const struct uprobe_list *list,
                                    const volatile uint32_t *is_lapsed);
// In any state.
void attachment_stop(struct attachment *attachment);
// Stops it too.
void attachment_release(struct attachment *attachment);
enum attachment_state attachment_state(struct attachment *attachment);
struct attachment_failure attachment_failure(const struct attachment *attachment);
