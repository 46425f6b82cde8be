#include "sampler/faults/turnover.h"

#define MAX_LINES 16384
// A table that grows by half at a time has given back twice what it holds, and is still a leak.
#define MAX_RELEASED_PER_RESIDENT 3
// If all pages go at once, now and then, the longest lifetime is twice the mean.
#define OUTLASTING_LIFETIMES 3

struct line {
    double released;
    double released_byte_ns;
    double resident;
    double outlasting;
};

static struct line *find(const struct turnover *turnover, uint64_t line)
{
    return turnover->lines ? g_hash_table_lookup(turnover->lines, GSIZE_TO_POINTER(line)) : NULL;
}

void turnover_note_release(struct turnover *turnover, uint64_t line, double bytes,
                           int64_t lifetime_ns)
{
    struct line *known = find(turnover, line);

    if (!turnover->lines)
        turnover->lines = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (!known) {
        if (g_hash_table_size(turnover->lines) >= MAX_LINES)
            g_hash_table_remove_all(turnover->lines);
        known = g_new0(struct line, 1);
        g_hash_table_insert(turnover->lines, GSIZE_TO_POINTER(line), known);
    }
    known->released += bytes;
    known->released_byte_ns += bytes * (double)lifetime_ns;
}

static void reset_tally(void *key G_GNUC_UNUSED, void *value, void *data G_GNUC_UNUSED)
{
    struct line *line = value;

    line->resident = line->outlasting = 0;
}

void turnover_begin_tally(struct turnover *turnover)
{
    if (turnover->lines)
        g_hash_table_foreach(turnover->lines, reset_tally, NULL);
}

static bool outlasts(const struct line *line, int64_t age_ns)
{
    return (double)age_ns * line->released > OUTLASTING_LIFETIMES * line->released_byte_ns;
}

void turnover_tally(struct turnover *turnover, uint64_t line, double bytes, int64_t age_ns)
{
    struct line *known = find(turnover, line);

    if (!known)
        return;
    known->resident += bytes;
    known->outlasting += outlasts(known, age_ns) ? bytes : 0;
}

double turnover_lasting_share(const struct turnover *turnover, uint64_t line, int64_t age_ns)
{
    const struct line *known = find(turnover, line);

    if (!known || known->released <= MAX_RELEASED_PER_RESIDENT * known->resident ||
        outlasts(known, age_ns))
        return 1;
    return known->outlasting / (known->outlasting + known->released);
}

void turnover_clear(struct turnover *turnover)
{
    g_clear_pointer(&turnover->lines, g_hash_table_unref);
}
