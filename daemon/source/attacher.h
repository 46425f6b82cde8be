// Puts probes in and takes them out on threads of its own, so that the sampler's never waits.
#pragma once

#include "source/probes.h"
#include "source/uprobes.h"

struct attacher;
struct attachment;

enum attachment_state {
    ATTACHMENT_PENDING,
    ATTACHMENT_IN_PLACE,
    ATTACHMENT_FAILED,
    ATTACHMENT_LEAVING,
    ATTACHMENT_GONE,
};

struct attacher *attacher_new(const struct probes *probes);
// Waits until every attachment, each of which must have been released, is gone.
void attacher_free(struct attacher *attacher);
// Readable once an attachment has changed state, until attacher_take_news() returns true.
int attacher_fd(const struct attacher *attacher);
bool attacher_take_news(struct attacher *attacher);

// Closes the list's file.
struct attachment *attachment_start(struct attacher *attacher, const struct uprobe_list *list);
// In any state.
void attachment_stop(struct attachment *attachment);
// Stops it too.
void attachment_release(struct attachment *attachment);
enum attachment_state attachment_state(struct attachment *attachment);
// The errno value of one that failed.
int attachment_error(const struct attachment *attachment);
