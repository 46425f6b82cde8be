// Whether a change among a method's neighbours may have wiped the VM's mark of a call to it.
#pragma once

#include "inspect/coverage/scan.h"

struct ancestry;

// Both must outlive it.
struct ancestry *ancestry_new(const struct code_scan *scan, struct heap_reader *reader);
void ancestry_free(struct ancestry *ancestry);
// It is quickest if one owner's methods come together.
bool ancestry_may_have_lost_mark(struct ancestry *ancestry, uint64_t owner, uint64_t id);

typedef struct ancestry ancestry_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ancestry_t, ancestry_free)
