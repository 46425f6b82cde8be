#include "sampler/source.h"

extern const struct source cpu_source;
extern const struct source extension_source;
extern const struct source faults_source;
extern const struct source probes_source;
extern const struct source requests_source;
extern const struct source wall_source;

// Wall time hands out all up to the instant at which the probes have read their counters.
const struct source *const sources[MAX_SOURCES] = {
    &cpu_source, &probes_source, &wall_source, &extension_source, &faults_source, &requests_source};

size_t source_index_of(const struct profile_type *type)
{
    for (size_t index = 0; index < MAX_SOURCES && sources[index]; index++) {
        if (g_str_equal(sources[index]->name, type->source))
            return index;
    }
    g_assert_not_reached();
}
