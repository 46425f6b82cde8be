// The samples and markers of one thread in the Firefox Profiler's processed format.
#pragma once

#include "format/firefox_tables.h"

// As members of the thread's object, each after a comma. `tables` must be filled with the track,
// and be written later, since this adds strings to them.
void firefox_events_write(const struct track *track, struct firefox_tables *tables,
                          struct sink *sink);
