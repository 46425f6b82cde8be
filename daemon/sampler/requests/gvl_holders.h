// Which threads of one process have lately held a GVL that others waited for.
#pragma once

#include <stdint.h>

struct gvl_holders;

struct gvl_holders *gvl_holders_new(void);
void gvl_holders_free(struct gvl_holders *holders);
// `thread` is the address of a Ruby thread.
void gvl_holders_name(struct gvl_holders *holders, uint64_t thread, const char *title);
void gvl_holders_note(struct gvl_holders *holders, uint64_t thread, int64_t time_ns);
void gvl_holders_forget_before(struct gvl_holders *holders, int64_t time_ns);

// Titles are borrowed, interned GRefStrings; NULL for a thread that was never named.
char *gvl_holders_title(const struct gvl_holders *holders, uint64_t thread);
// The first that was seen to hold it after `from_ns` and up to `to_ns`. Returns when; or 0 if there
// is none, and then leaves `title` as it is.
int64_t gvl_holders_next(const struct gvl_holders *holders, int64_t from_ns, int64_t to_ns,
                         char **title);
