#include "sampler/source.h"

extern const struct source cpu_source;
extern const struct source probes_source;
extern const struct source wall_source;

// Wall time hands out all up to the instant at which the probes have read their counters.
const struct source *const sources[MAX_SOURCES] = {&cpu_source, &probes_source, &wall_source};

size_t source_index_of(const struct profile_type *type)
{
    size_t index = 0;

    while (!g_str_equal(sources[index]->name, type->source))
        index++;
    return index;
}
