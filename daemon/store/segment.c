#include "store/segment.h"

#include <inttypes.h>

#include "base/clock.h"

#define EXTENSION    ".rbh"
#define V1_EXTENSION ".pb.gz"
#define MAX_MS       INT64_C(9000000000000) // it still fits in nanoseconds

static const struct {
    const char *name;
    int64_t ms;
} grains[GRAIN_COUNT] = {{"10s", 10000}, {"5m", 300000}, {"1h", 3600000}, {"1d", 86400000}};

int64_t grain_ms(enum grain grain)
{
    return grains[grain].ms;
}

struct segment segment_of_window(const struct profile_header *window)
{
    return (struct segment){
        .kind = window->type->kind,
        .from_ms = window->time_ns / NS_PER_MS,
        .to_ms = (window->time_ns + window->duration_ns) / NS_PER_MS,
    };
}

char *segment_name(const struct segment *segment)
{
    return g_strdup_printf("%s-%s-%" PRId64 "-%" PRId64 "-%" PRId64 "-%" PRId64 "%s",
                           profile_types[segment->kind].name, grains[segment->grain].name,
                           segment->from_ms, segment->to_ms, segment->first, segment->last,
                           segment->is_v1 ? V1_EXTENSION : EXTENSION);
}

bool segment_parse(const char *name, struct segment *segment)
{
    g_auto(GStrv) fields = g_strsplit(name, "-", -1);
    const struct profile_type *type = fields[0] ? profile_type_find(fields[0], NULL) : NULL;

    if (!type || g_strv_length(fields) != 6)
        return false;
    *segment = (struct segment){.kind = type->kind, .is_v1 = g_str_has_suffix(name, V1_EXTENSION)};
    while (segment->grain < GRAIN_1D && !g_str_equal(fields[1], grains[segment->grain].name))
        segment->grain++;

    int64_t *const numbers[] = {&segment->from_ms, &segment->to_ms, &segment->first,
                                &segment->last};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        *numbers[i] = g_ascii_strtoll(fields[2 + i], NULL, 10);

    g_autofree char *again = segment_name(segment);
    return g_str_equal(name, again) && segment->from_ms <= segment->to_ms &&
           segment->first <= segment->last && segment->to_ms < MAX_MS && segment->last < MAX_MS;
}

int segment_compare(const void *left, const void *right)
{
    const struct segment *a = left;
    const struct segment *b = right;
    const int64_t differences[] = {a->first - b->first,           (int)a->kind - (int)b->kind,
                                   (int)b->grain - (int)a->grain, b->last - a->last,
                                   a->from_ms - b->from_ms,       a->to_ms - b->to_ms};

    for (size_t i = 0; i < G_N_ELEMENTS(differences); i++) {
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    }
    return 0;
}

bool segment_contains(const struct segment *outer, const struct segment *inner)
{
    return outer->kind == inner->kind && outer->grain > inner->grain &&
           outer->first <= inner->first && inner->last <= outer->last;
}
