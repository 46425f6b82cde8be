#include "sampler/probes/cycles.h"

#include <math.h>

#include "bpf/walk/identity.h"

#define MAX_PERIOD  (CYCLES_RUN_LENGTH / 2 - 1)
#define MIN_REPEATS 4 // allocations that must repeat an earlier one, however short the period
#define MAX_CYCLES  8
// A run may begin and end in the middle of a lap.
#define MAX_LAPS_APART 1.5
#define NEAREST_RUNS   3  // on each side
#define MIN_EVIDENCE   16 // allocations
#define REFUTED        (-1)

struct member {
    uint32_t key;
    struct held *held;
    uint32_t times; // in a lap
    double given;
};

struct cycle {
    int16_t evidence[CYCLES_MAX_RUNS]; // how many of its allocations each run has, or REFUTED
    uint32_t period;
    uint32_t size;
    struct member members[MAX_PERIOD];
};

uint32_t cycles_key(const struct held *held, uint32_t pool)
{
    const char *class_name = labels_find(held->labels, "class");
    uint64_t key = identity_mix(class_name ? g_str_hash(class_name) : 0, pool);

    for (uint32_t i = 0; i < held->depth; i++)
        key = identity_mix(key, (uintptr_t)held->frames[i]);
    return (uint32_t)(identity_mix(key, 0) >> 32);
}

static void cycle_free(void *item)
{
    struct cycle *cycle = item;

    for (uint32_t i = 0; i < cycle->size; i++)
        held_free(cycle->members[i].held);
    g_free(cycle);
}

static struct member *find_member(struct cycle *cycle, uint32_t key)
{
    for (uint32_t i = 0; i < cycle->size; i++) {
        if (cycle->members[i].key == key)
            return &cycle->members[i];
    }
    return NULL;
}

// The period that repeats for longest, and where it starts; 0 if there is none.
static uint32_t find_period(const struct watched_run *run, uint32_t *start)
{
    uint32_t best = 0;
    uint32_t most = MIN_REPEATS - 1;

    for (uint32_t period = 1; period <= MAX_PERIOD; period++) {
        uint32_t repeats = 0;

        for (uint32_t i = period; i < run->length; i++) {
            repeats = run->keys[i] == run->keys[i - period] ? repeats + 1 : 0;
            if (repeats > most && repeats >= period) {
                best = period;
                most = repeats;
                *start = i + 1 - period;
            }
        }
    }
    return best;
}

static struct cycle *find_cycle(const struct watched_run *run, const GPtrArray *stacks)
{
    uint32_t start = 0;
    const uint32_t period = find_period(run, &start);

    if (period < 2)
        return NULL;
    struct cycle *cycle = g_new0(struct cycle, 1);
    cycle->period = period;
    for (uint32_t i = start; i < start + period; i++) {
        struct member *member = find_member(cycle, run->keys[i]);

        if (!member) {
            const struct sample sample = held_sample(stacks->pdata[i], 0);

            member = &cycle->members[cycle->size++];
            *member = (struct member){.key = run->keys[i], .held = held_new(&sample, NULL)};
        }
        member->times++;
    }
    return cycle;
}

static int16_t weigh_evidence(const struct cycle *cycle, const struct watched_run *run)
{
    double fewest_laps = INFINITY;
    double most_laps = 0;
    uint32_t evidence = 0;

    for (uint32_t i = 0; i < cycle->size; i++) {
        uint32_t times = 0;

        for (uint32_t at = 0; at < run->length; at++)
            times += run->keys[at] == cycle->members[i].key;
        fewest_laps = MIN(fewest_laps, (double)times / cycle->members[i].times);
        most_laps = MAX(most_laps, (double)times / cycle->members[i].times);
        evidence += times;
    }
    return (int16_t)(most_laps - fewest_laps > MAX_LAPS_APART ? REFUTED : (int)evidence);
}

// Goes by the nearest runs that have any of its allocations.
static bool holds_at(const struct cycle *cycle, const struct cycles *cycles, int64_t time_ns)
{
    const int64_t oldest = MAX((int64_t)cycles->run_count - CYCLES_MAX_RUNS, 0);
    int64_t next = cycles->run_count;
    int evidence = 0;

    while (next > oldest && cycles->runs[(next - 1) % CYCLES_MAX_RUNS]->time_ns > time_ns)
        next--;
    for (int step = -1; step <= 1; step += 2) {
        int asked = 0;

        for (int64_t i = step < 0 ? next - 1 : next;
             i >= oldest && i < cycles->run_count && asked < NEAREST_RUNS; i += step) {
            const int more = cycle->evidence[i % CYCLES_MAX_RUNS];

            if (more == REFUTED)
                return false;
            evidence += more;
            asked += more > 0;
        }
    }
    return evidence >= MIN_EVIDENCE;
}

// 0 if they are the same.
static int compare_cycles(const void *one, const void *other)
{
    const struct cycle *known = one;

    for (uint32_t i = 0; i < known->size; i++) {
        const struct member *member = find_member((struct cycle *)other, known->members[i].key);

        if (!member || member->times != known->members[i].times)
            return 1;
    }
    return known->size != ((const struct cycle *)other)->size;
}

static uint32_t count_repeated(const struct watched_run *run)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < run->length; i++) {
        uint32_t first = 0;

        while (run->keys[first] != run->keys[i])
            first++;
        count += first < i;
    }
    return count;
}

static void remember(struct cycles *cycles, struct cycle *cycle)
{
    GList *known = g_queue_find_custom(&cycles->found, cycle, compare_cycles);

    if (known) {
        cycle_free(cycle);
        g_queue_unlink(&cycles->found, known);
        g_queue_push_head_link(&cycles->found, known);
        return;
    }
    for (size_t i = 0; i < CYCLES_MAX_RUNS && cycles->runs[i]; i++)
        cycle->evidence[i] = weigh_evidence(cycle, cycles->runs[i]);
    g_queue_push_head(&cycles->found, cycle);
    if (cycles->found.length > MAX_CYCLES)
        cycle_free(g_queue_pop_tail(&cycles->found));
}

struct run_verdict cycles_add_run(struct cycles *cycles, const GPtrArray *stacks, uint32_t pool,
                                  int64_t time_ns)
{
    const uint32_t index = cycles->run_count++ % CYCLES_MAX_RUNS;
    struct watched_run *run = cycles->runs[index] =
        g_realloc(cycles->runs[index], sizeof(*run) + stacks->len * sizeof(*run->keys));

    *run = (struct watched_run){time_ns, stacks->len};
    for (uint32_t i = 0; i < run->length; i++)
        run->keys[i] = cycles_key(stacks->pdata[i], pool);

    struct run_verdict verdict = {.is_loop = 4 * count_repeated(run) > 3 * run->length};
    struct cycle *found = find_cycle(run, stacks);
    if (found)
        remember(cycles, found);
    for (const GList *item = cycles->found.head; item; item = item->next) {
        struct cycle *cycle = item->data;

        cycle->evidence[index] = weigh_evidence(cycle, run);
        if (cycle->evidence[index] > 0)
            verdict.period = MAX(verdict.period, cycle->period);
    }
    return verdict;
}

static const struct held *give_to_neediest(struct cycle *cycle, double weight)
{
    struct member *neediest = &cycle->members[0];

    for (struct member *member = cycle->members; member < cycle->members + cycle->size; member++) {
        if ((member->given + weight / 2) / member->times <
            (neediest->given + weight / 2) / neediest->times)
            neediest = member;
    }
    neediest->given += weight;
    return neediest->held;
}

// An inner loop's cycle holds as well as that of the loop around it, which says more.
static struct cycle *widest_with(const struct cycles *cycles, uint32_t key, int64_t time_ns)
{
    struct cycle *widest = NULL;

    for (const GList *item = cycles->found.head; item; item = item->next) {
        struct cycle *cycle = item->data;

        if (find_member(cycle, key) && (!widest || cycle->size > widest->size) &&
            holds_at(cycle, cycles, time_ns))
            widest = cycle;
    }
    return widest;
}

struct held *cycles_share_out(struct cycles *cycles, struct held *held, uint32_t pool,
                              int64_t time_ns, double weight)
{
    struct cycle *cycle =
        cycles->found.length ? widest_with(cycles, cycles_key(held, pool), time_ns) : NULL;

    if (!cycle)
        return held;
    // The thread and the endpoint stay those of the sample.
    const struct held *member = give_to_neediest(cycle, weight);
    struct sample sample = held_sample(held, 0);

    sample.depth = member->depth;
    sample.frames = member->frames;
    struct held *other = held_new(&sample, NULL);
    held_set_label(other, "class", labels_find(member->labels, "class"));
    held_free(held);
    return other;
}

void cycles_clear(struct cycles *cycles)
{
    g_queue_clear_full(&cycles->found, cycle_free);
    for (size_t i = 0; i < CYCLES_MAX_RUNS; i++)
        g_clear_pointer(&cycles->runs[i], g_free);
}
