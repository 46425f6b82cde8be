// The frames of a pprof file's locations, each made when it is first needed.
#pragma once

#include "format/pprof_message.h"
#include "profile/frame.h"

struct pprof_locations;

struct pprof_locations *pprof_locations_new(const struct pprof_message *message);
void pprof_locations_free(struct pprof_locations *locations);

// Borrowed frames, leaf first: more than one where calls were inlined. NULL if there is no such id.
const GPtrArray *pprof_locations_get(struct pprof_locations *locations, uint64_t id);
