#include "sampler/probes/survivors.h"

#include "base/clock.h"
#include "bpf/walk/identity.h"
#include "ruby/heap/size.h"

// Verdicts hold only if no collection began while they were made, so few are made at a time.
#define BATCH_SIZE  32
#define MIN_WAIT_NS (NS_PER_MS / 2)
#define MAX_WAIT_NS (20 * NS_PER_MS)
// Far more than can be in use. Only a process that never collects gets there.
#define MAX_UNTIDIED 32768
// A process that exits frees its pages too, so it must go on for this long after one has gone.
#define EXIT_NS (50 * NS_PER_MS)

struct verdict {
    struct survivor *survivor;
    enum fate fate;
    enum life_stage stage;
    bool is_certain; // the other outcome would have been seen too, so it is fair evidence
    bool has_vanished;
    uint64_t size;
    uint64_t contents;
};

static bool is_followed(const struct survivor *survivor)
{
    return survivor->fate == FATE_ALIVE || survivor->fate == FATE_MISSED;
}

static void forget_unwanted(struct survivors *survivors)
{
    for (guint i = survivors->alive->len; i-- > 0;) {
        const struct survivor *survivor = survivors->alive->pdata[i];

        if (!is_followed(survivor) || survivor->users == 1)
            g_ptr_array_remove_index_fast(survivors->alive, i);
    }
}

struct survivor *survivors_add(struct survivors *survivors, uint64_t address, uint64_t stack,
                               const struct raw_counters *counters)
{
    const bool is_marking = (counters->gc_flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING;
    struct survivor *survivor = g_new(struct survivor, 1);

    // Only a major collection marks in steps.
    *survivor = (struct survivor){
        .stack = stack,
        .users = 2,
        .address = address,
        .markings = counters->collections[0] + counters->collections[1] - is_marking,
        .majors = counters->collections[1] - is_marking,
        .compactions = survivors->collector.compactions,
    };
    if (!survivors->alive)
        survivors->alive = g_ptr_array_new_with_free_func((GDestroyNotify)survivor_unref);
    if (survivors->alive->len >= MAX_UNTIDIED)
        forget_unwanted(survivors);
    g_ptr_array_add(survivors->alive, survivor);
    survivors->is_behind |= survivor->markings < survivors->collector.markings;
    return survivor;
}

struct survivor *survivor_ref(struct survivor *survivor)
{
    survivor->users++;
    return survivor;
}

void survivor_unref(struct survivor *survivor)
{
    if (survivor && --survivor->users == 0)
        g_free(survivor);
}

// The hash never leaves the daemon. The class is left out, since a compaction may move it.
static uint64_t hash_contents(const struct ruby_object *object)
{
    uint64_t hash = walk_type(object);

    for (size_t i = OBJECT_CLASS + 1; i < RUBY_OBJECT_WORDS; i++)
        hash = identity_mix(hash, object->words[i]);
    return hash;
}

static bool is_due(const struct survivor *survivor, const struct collector_state *now)
{
    if (!is_followed(survivor))
        return false;
    if (survivor->slot_stage >= STAGE_OLD)
        return now->majors > survivor->majors || now->compactions != survivor->compactions;
    return now->markings > survivor->markings;
}

static bool never_ages(const struct slot_state *slot, const struct collector_state *now)
{
    return slot->is_unprotected || (!now->ages_objects && slot->age < RUBY_OLD_AGE);
}

// Whether the slot is without the object, if that has not moved.
static bool shows_death(const struct survivor *survivor, const struct slot_state *slot,
                        const struct collector_state *now)
{
    const uint64_t least_age =
        MIN(survivor->slot_stage + now->markings - survivor->markings, RUBY_OLD_AGE);

    if (!slot->object.words[0] || walk_type(&slot->object) == RUBY_T_MOVED)
        return true;
    if (!slot->is_marked && (!slot->is_swept || slot->age == RUBY_OLD_AGE))
        return true;
    return !never_ages(slot, now) && slot->age < least_age;
}

static enum life_stage next_stage(const struct survivor *survivor, const struct slot_state *slot,
                                  const struct collector_state *now)
{
    const bool is_old = slot->age == RUBY_OLD_AGE || (slot->is_marked && slot->is_swept);

    if (survivor->slot_stage >= STAGE_OLD)
        return STAGE_CONFIRMED;
    if (is_old)
        return STAGE_OLD;
    return (enum life_stage)MIN(survivor->slot_stage + now->markings - survivor->markings,
                                STAGE_MARKED_TWICE);
}

static void judge(struct verdict *verdict, const struct slot_state *slot,
                  const struct collector_state *now)
{
    const struct survivor *survivor = verdict->survivor;
    const uint64_t markings = now->markings - survivor->markings;
    const bool is_ageless = never_ages(slot, now);
    const bool is_unchanged =
        survivor->slot_stage > STAGE_NEW && verdict->contents == survivor->contents;
    const bool is_in_time = markings <= (now->promotes_early || is_ageless ? 1 : RUBY_OLD_AGE);
    const bool is_dead = shows_death(survivor, slot, now);

    verdict->stage = survivor->slot_stage;
    if (now->compactions != survivor->compactions) {
        verdict->fate = !is_dead && is_unchanged ? FATE_ALIVE : FATE_MOVED;
        return;
    }
    verdict->is_certain = is_in_time || survivor->slot_stage > STAGE_NEW;
    verdict->stage = next_stage(survivor, slot, now);
    if (is_dead)
        verdict->fate = FATE_DEAD;
    else if (is_unchanged || (is_in_time && (!is_ageless || slot->is_marked)) ||
             (!is_ageless && slot->age < RUBY_OLD_AGE))
        verdict->fate = FATE_ALIVE;
    else
        verdict->fate = FATE_MISSED;
}

// False if the process cannot be read now.
static bool make_verdict(struct verdict *verdict, struct survivor *survivor,
                         const struct ruby *ruby, const struct collector_state *now)
{
    struct slot_state slot;
    const enum slot_reading reading = slot_state_read(ruby, survivor->address, &slot);

    *verdict = (struct verdict){.survivor = survivor, .has_vanished = reading == SLOT_GONE};
    if (reading == SLOT_UNKNOWN)
        return false;
    if (reading == SLOT_GONE)
        slot = (struct slot_state){0};
    verdict->contents = hash_contents(&slot.object);
    judge(verdict, &slot, now);
    if (verdict->fate == FATE_ALIVE)
        verdict->size = ruby_object_size(ruby, &slot.object, slot.slot_size);
    return true;
}

static void note_outcome(struct survivors *survivors, const struct verdict *verdict)
{
    const uint64_t markings = survivors->collector.markings;
    struct survivor *survivor = verdict->survivor;

    if (verdict->fate == FATE_DEAD && verdict->is_certain)
        survival_note_death(&survivors->rates, survivor->stack, survivor->stage, markings);
    if (verdict->fate != FATE_ALIVE)
        return;
    if (verdict->is_certain)
        survival_note_advance(&survivors->rates, survivor->stack, survivor->stage, verdict->stage,
                              markings, verdict->size);
    survivor->stage = verdict->stage;
    survivor->size = verdict->size;
}

static void apply(struct survivors *survivors, struct verdict *verdict, int64_t now_ns)
{
    const struct collector_state *now = &survivors->collector;
    struct survivor *survivor = verdict->survivor;

    if (verdict->has_vanished && survivor->stage > STAGE_NEW && !survivor->vanished_ns) {
        survivor->vanished_ns = now_ns;
        survivor->vanished_fate = verdict->fate;
    }
    if (survivor->vanished_ns) {
        if (now_ns - survivor->vanished_ns < EXIT_NS && !survivors->is_final)
            return;
        verdict->fate = survivor->vanished_fate;
        verdict->is_certain = true;
    }
    if (survivor->fate == FATE_ALIVE)
        note_outcome(survivors, verdict);
    if (verdict->fate != FATE_ALIVE)
        survivor->fate = verdict->fate;
    survivor->slot_stage = verdict->stage;
    survivor->contents = verdict->contents;
    survivor->markings = now->markings;
    survivor->majors = now->majors;
    survivor->compactions = now->compactions;
}

static bool has_held_still(const struct collector_state *before, const struct ruby *ruby)
{
    struct collector_state after;

    return collector_state_read(ruby, &after) && after.begun == before->begun &&
           after.compactions == before->compactions;
}

// The young cannot wait, so they have a pass of their own. False if it was cut short.
static bool judge_those_due(struct survivors *survivors, const struct ruby *ruby, bool are_old,
                            int64_t now_ns)
{
    const struct collector_state *now = &survivors->collector;

    for (guint next = 0; next < survivors->alive->len;) {
        struct verdict verdicts[BATCH_SIZE];
        size_t count = 0;

        for (; next < survivors->alive->len && count < BATCH_SIZE; next++) {
            struct survivor *survivor = survivors->alive->pdata[next];

            if ((survivor->slot_stage >= STAGE_OLD) == are_old && is_due(survivor, now) &&
                !make_verdict(&verdicts[count++], survivor, ruby, now))
                return false;
        }
        if (count > 0 && !has_held_still(now, ruby))
            return false;
        for (size_t i = 0; i < count; i++)
            apply(survivors, &verdicts[i], now_ns);
    }
    return true;
}

// No minor collection can have freed an old object, so its last judgement still stands.
static void tidy(struct survivors *survivors)
{
    const struct collector_state *now = &survivors->collector;

    forget_unwanted(survivors);
    for (guint i = 0; i < survivors->alive->len; i++) {
        struct survivor *survivor = survivors->alive->pdata[i];

        if (is_due(survivor, now))
            survivors->is_behind = true;
        else if (survivor->slot_stage < STAGE_OLD) // made since, perhaps before the count was read
            survivor->compactions = now->compactions;
        else
            survivor->markings = now->markings;
    }
}

static void note_pace(struct survivors *survivors, const struct collector_state *now,
                      int64_t now_ns)
{
    const int64_t markings = (int64_t)(now->markings - survivors->collector.markings);

    if (markings <= 0)
        return;
    survivors->marking_interval_ns = (now_ns - survivors->marked_ns) / markings;
    survivors->marked_ns = now_ns;
    survivors->is_behind = true;
}

int64_t survivors_look(struct survivors *survivors, const struct ruby *ruby, int64_t now_ns)
{
    struct collector_state now;

    if (!collector_state_read(ruby, &now))
        return INT64_MAX;
    note_pace(survivors, &now, now_ns);
    survivors->is_behind |= now.compactions != survivors->collector.compactions;
    survivors->collector = now;
    if (!survivors->alive || survivors->alive->len == 0) {
        survivors->is_behind = false;
        return INT64_MAX;
    }
    if (survivors->is_behind && !now.is_busy) {
        survivors->is_behind = !judge_those_due(survivors, ruby, false, now_ns) ||
                               !judge_those_due(survivors, ruby, true, now_ns);
        tidy(survivors);
    }
    // The longer it has been without a marking, the longer it can be left alone.
    const int64_t quiet_ns = now_ns - survivors->marked_ns;
    const int64_t pace_ns = survivors->is_behind ? 0 : survivors->marking_interval_ns;
    return CLAMP(MAX(pace_ns, quiet_ns) / 3, MIN_WAIT_NS, MAX_WAIT_NS);
}

void survivor_measure(struct survivor *survivor, const struct ruby *ruby)
{
    struct slot_state slot;

    if (survivor->fate == FATE_ALIVE &&
        slot_state_read(ruby, survivor->address, &slot) == SLOT_READ && slot.object.words[0])
        survivor->size = ruby_object_size(ruby, &slot.object, slot.slot_size);
}

void survivors_clear(struct survivors *survivors)
{
    g_clear_pointer(&survivors->alive, g_ptr_array_unref);
    survival_clear(&survivors->rates);
}
