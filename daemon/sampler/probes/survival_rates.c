#include "sampler/probes/survival_rates.h"

#define MAX_STACKS 16384
// Past this many trials the earlier ones count half, since programs change their ways.
#define MAX_TRIALS 1024

struct record {
    float tried[STAGE_CONFIRMED];
    float survived[STAGE_CONFIRMED];
    uint64_t first_markings; // the first and the latest collection that tried a new object
    uint64_t last_markings;
    uint64_t size;
};

static gboolean has_no_survivor(void *key G_GNUC_UNUSED, void *record, void *data G_GNUC_UNUSED)
{
    return ((const struct record *)record)->size == 0;
}

static struct record *record_of(struct survival_rates *rates, uint64_t stack)
{
    if (!rates->by_stack)
        rates->by_stack = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    struct record *record = g_hash_table_lookup(rates->by_stack, GSIZE_TO_POINTER(stack));
    if (record)
        return record;
    if (g_hash_table_size(rates->by_stack) >= MAX_STACKS &&
        g_hash_table_foreach_remove(rates->by_stack, has_no_survivor, NULL) < MAX_STACKS / 2)
        g_hash_table_remove_all(rates->by_stack);
    record = g_new0(struct record, 1);
    g_hash_table_insert(rates->by_stack, GSIZE_TO_POINTER(stack), record);
    return record;
}

static void note_trial(struct record *record, enum life_stage stage, bool has_survived,
                       uint64_t markings)
{
    if (stage == STAGE_NEW) {
        record->first_markings = record->first_markings ? record->first_markings : markings;
        record->last_markings = markings;
    }
    if (record->tried[stage] >= MAX_TRIALS) {
        record->tried[stage] /= 2;
        record->survived[stage] /= 2;
    }
    record->tried[stage]++;
    record->survived[stage] += has_survived ? 1 : 0;
}

void survival_note_death(struct survival_rates *rates, uint64_t stack, enum life_stage stage,
                         uint64_t markings)
{
    if (stage < STAGE_CONFIRMED)
        note_trial(record_of(rates, stack), stage, false, markings);
}

void survival_note_advance(struct survival_rates *rates, uint64_t stack, enum life_stage from,
                           enum life_stage to, uint64_t markings, uint64_t size)
{
    struct record *record = record_of(rates, stack);

    record->size = size;
    for (enum life_stage stage = from; stage < to; stage++)
        note_trial(record, stage, true, markings);
}

// Whether there have been collections enough for its first objects to reach some stage, and none
// has. What the last collections left of them was then only in use at the time.
static bool has_only_passing_use(const struct record *record)
{
    const uint64_t markings = record->last_markings - record->first_markings;

    for (enum life_stage stage = STAGE_MARKED_ONCE; stage < STAGE_OLD; stage++) {
        if (markings >= stage && record->survived[stage] == 0)
            return true;
    }
    return false;
}

struct survival_outlook survival_outlook(const struct survival_rates *rates, uint64_t stack,
                                         enum life_stage stage)
{
    static const struct record none;
    const struct record *found =
        rates->by_stack ? g_hash_table_lookup(rates->by_stack, GSIZE_TO_POINTER(stack)) : NULL;
    const struct record *record = found ? found : &none;
    struct survival_outlook outlook = {.share = 1, .usual_size = record->size};

    if (stage == STAGE_NEW && record->tried[STAGE_NEW] == 0)
        return (struct survival_outlook){.is_untried = true};
    if (stage < STAGE_OLD && has_only_passing_use(record))
        outlook.share = 0;
    for (enum life_stage next = stage; next < STAGE_CONFIRMED; next++) {
        if (record->tried[next] > 0)
            outlook.share *= (double)record->survived[next] / record->tried[next];
    }
    outlook.awaits_major = stage == STAGE_OLD && record->tried[STAGE_OLD] == 0;
    return outlook;
}

void survival_clear(struct survival_rates *rates)
{
    g_clear_pointer(&rates->by_stack, g_hash_table_unref);
}
