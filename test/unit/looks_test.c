// The budget, the looks and the estimator together, on made-up programs and a made-up clock.
#include <math.h>

#include "sampler/probes/estimator.h"
#include "sampler/probes/looks.h"
#include "sampler/subscriptions.h"
#include "unit.h"

#define STEP_NS    (100 * NS_PER_US)
#define POLL_NS    (50 * NS_PER_MS)
#define SHARE      0.02
#define SAVINGS_NS (100 * NS_PER_MS)
#define TRAP_NS    4000
#define RUNS       40

enum {
    FIRST,
    SECOND,
    UNOBSERVED,
    PLACES
};

// In each period it runs two methods and then rests. Each hit stands for one object.
struct program {
    int64_t period_ns;
    int64_t length_ns[2];
    int hits_per_step[2];
};

static struct feed feed;
static const struct frame *places[PLACES];
static double got[PLACES];
static uint32_t observations;

static void add_up(const struct sample *sample, void *data G_GNUC_UNUSED)
{
    for (int place = 0; place < PLACES; place++)
        got[place] += sample->frames[0] == places[place] ? (double)sample->weight : 0;
    observations += sample->observations;
}

static int set_up(void **state G_GNUC_UNUSED)
{
    const struct profile_type *type = &profile_types[PROFILE_ALLOC];
    GPtrArray *all = g_ptr_array_new_with_free_func((GDestroyNotify)subscription_free);
    struct subscription *subscription =
        subscription_new(&(struct interest){.type = type, .deliver = add_up}, 1);

    subscription->from_ns = 0;
    subscription->to_ns = INT64_MAX;
    g_ptr_array_add(all, subscription);
    feed = (struct feed){.subscriptions = all,
                         .type = type,
                         .process = labels_get(&(struct label){"pid", "7"}, 1),
                         .stack = ruby_stack_new()};
    places[FIRST] = frame_get_marker("first");
    places[SECOND] = frame_get_marker("second");
    places[UNOBSERVED] = feed.stack->markers[MARKER_NOT_OBSERVED];
    memset(got, 0, sizeof(got));
    observations = 0;
    g_random_set_seed(1);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    frame_unref(places[FIRST]);
    frame_unref(places[SECOND]);
    ruby_stack_free(feed.stack);
    labels_unref(feed.process);
    g_ptr_array_unref((GPtrArray *)feed.subscriptions);
    return 0;
}

static void observe(struct estimator *estimator, int place, int64_t time_ns, double weight)
{
    struct held *held = held_new(&(struct sample){.labels = feed.process}, places[place]);

    estimator_add(
        estimator, &feed,
        (struct observation){.held = held, .time_ns = time_ns, .count = weight, .weight = weight});
}

static void read_total(struct estimator *estimator, struct reading reading, int64_t total)
{
    static const struct raw_counters counters;

    reading.counters = &counters;
    estimator_poll(estimator, &feed, &reading, total);
}

struct simulation {
    struct budget budget;
    struct looks looks;
    struct probe_gate gate;
    struct estimator estimator;
    int64_t now_ns;
    int64_t cpu_ns;
    int64_t read_ns;
    int64_t due_ns;
    int64_t objects; // since the last reading
};

// As probes/probed.c does.
static void update(struct simulation *s, bool is_edge)
{
    const struct budget_terms terms = {SHARE, SAVINGS_NS, false, s->now_ns, s->cpu_ns};

    read_total(&s->estimator,
               (struct reading){.since_ns = s->read_ns,
                                .now_ns = s->now_ns,
                                .is_edge = is_edge,
                                .was_intermittent = !s->gate.is_open || feed.look},
               s->objects);
    s->objects = 0;
    s->read_ns = s->now_ns;
    budget_update(&s->budget, &terms, &s->gate);
    looks_advance(&s->looks, &s->budget, &s->gate, s->now_ns, false);
    s->gate.is_open &= looks_keep_open(&s->looks);
    if (!s->gate.is_open && looks_want_probes(&s->looks, s->now_ns)) {
        looks_open(&s->looks, &s->budget, &s->gate, s->now_ns);
        s->gate.is_open = true;
        feed.look = s->looks.scale > 0 ? s->looks.number : 0;
        feed.scale = s->looks.scale;
    }
    s->due_ns = MIN(s->now_ns + POLL_NS, looks_due_ns(&s->looks, s->now_ns));
}

static void step(struct simulation *s, int place, int hits)
{
    const int64_t cost_ns = s->gate.is_open ? (int64_t)hits * TRAP_NS : 0;

    if (s->gate.is_open && (uint64_t)s->now_ns - s->gate.slowed_ns <= s->gate.ends_ns)
        observe(&s->estimator, place, s->now_ns, hits);
    s->objects += hits;
    s->gate.spent_ns += (uint64_t)cost_ns;
    s->gate.slowed_ns += (uint64_t)cost_ns;
    s->now_ns += cost_ns;
    s->cpu_ns += STEP_NS + cost_ns;
    if (s->gate.spent_ns > s->gate.allowed_ns)
        s->due_ns = 0;
}

// Returns what the probes cost, over what the budget allows.
static double simulate(const struct program *program, int64_t length_ns)
{
    struct simulation s = {.now_ns = NS_PER_SECOND};

    for (int64_t own_ns = 0; own_ns < length_ns; own_ns += STEP_NS) {
        const int64_t at_ns = own_ns % program->period_ns;
        const int place = at_ns < program->length_ns[FIRST] ? FIRST : SECOND;

        if (s.now_ns >= s.due_ns)
            update(&s, false);
        if (at_ns < program->length_ns[FIRST] + program->length_ns[SECOND])
            step(&s, place, program->hits_per_step[place]);
        s.now_ns += STEP_NS;
    }
    update(&s, true);
    estimator_clear(&s.estimator);
    return (double)s.gate.spent_ns /
           (SAVINGS_NS + SHARE * ((double)s.cpu_ns + (double)length_ns / 10));
}

// The generator is seeded, so this cannot fail by chance from run to run.
static void assert_fair(const struct program *program)
{
    const double first = (double)program->length_ns[FIRST] * program->hits_per_step[FIRST];
    const double second = (double)program->length_ns[SECOND] * program->hits_per_step[SECOND];
    double cost = 0;

    for (int run = 0; run < RUNS; run++)
        cost += simulate(program, 30 * NS_PER_SECOND) / RUNS;

    const double all = got[FIRST] + got[SECOND] + got[UNOBSERVED];
    print_message("first %.1f%% of %.1f%%, unobserved %.1f%%, cost %.2f\n", 100 * got[FIRST] / all,
                  100 * first / (first + second), 100 * got[UNOBSERVED] / all, cost);
    assert_true(fabs(got[FIRST] / all - first / (first + second)) < 0.02);
    assert_true(fabs(got[SECOND] / all - second / (first + second)) < 0.02);
    assert_true(cost < 1);
}

static void the_start_of_a_burst_gets_only_its_share(void **state G_GNUC_UNUSED)
{
    assert_fair(&(struct program){300 * NS_PER_MS, {2 * NS_PER_MS, 28 * NS_PER_MS}, {2, 2}});
}

static void work_that_traps_slow_down_keeps_its_share(void **state G_GNUC_UNUSED)
{
    assert_fair(&(struct program){20 * NS_PER_MS, {2 * NS_PER_MS, 18 * NS_PER_MS}, {18, 2}});
}

static void a_rhythm_as_slow_as_the_rounds_is_not_followed(void **state G_GNUC_UNUSED)
{
    assert_fair(&(struct program){200 * NS_PER_MS, {50 * NS_PER_MS, 150 * NS_PER_MS}, {3, 3}});
}

static void samples_are_scaled_to_the_total(void **state G_GNUC_UNUSED)
{
    struct estimator estimator = {0};

    observe(&estimator, FIRST, 10, 300);
    observe(&estimator, SECOND, 20, 100);
    observe(&estimator, SECOND, 40, 50); // after the reading
    read_total(&estimator, (struct reading){.since_ns = 5, .now_ns = 30, .is_edge = true}, 800);
    assert_true(got[FIRST] == 600 && got[SECOND] == 200 && got[UNOBSERVED] == 0);
    assert_int_equal(observations, 2);

    read_total(&estimator, (struct reading){.since_ns = 30, .now_ns = 50, .is_edge = true}, 7);
    assert_true(got[SECOND] == 207);
    estimator_clear(&estimator);
}

static void a_total_that_chance_cannot_explain_is_not_observed(void **state G_GNUC_UNUSED)
{
    struct estimator estimator = {0};

    for (int i = 0; i < 100; i++)
        observe(&estimator, FIRST, 10, 10);
    read_total(&estimator, (struct reading){.since_ns = 5, .now_ns = 30, .is_edge = true}, 9000);
    assert_true(got[FIRST] == 1400 && got[UNOBSERVED] == 7600);
    estimator_clear(&estimator);
}

static void looks_at_a_process_that_queues_are_stretched_further(void **state G_GNUC_UNUSED)
{
    struct estimator estimator = {0};

    feed.scale = 1;
    for (feed.look = 1; feed.look <= 100; feed.look++)
        observe(&estimator, FIRST, 10, 10);
    read_total(&estimator,
               (struct reading){.since_ns = 5,
                                .now_ns = 30,
                                .waits_per_run = 1.5,
                                .is_edge = true,
                                .was_intermittent = true},
               9000);
    assert_true(got[FIRST] == 3500 && got[UNOBSERVED] == 5500);
    estimator_clear(&estimator);
}

static void time_without_probes_goes_to_no_earlier_stack(void **state G_GNUC_UNUSED)
{
    struct estimator estimator = {0};

    observe(&estimator, FIRST, 10, 100);
    read_total(&estimator, (struct reading){.since_ns = 5, .now_ns = 30}, 100);
    read_total(
        &estimator,
        (struct reading){.since_ns = 30, .now_ns = 90, .is_edge = true, .was_intermittent = true},
        200);
    assert_true(got[FIRST] == 100 && got[UNOBSERVED] == 200);
    estimator_clear(&estimator);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_start_of_a_burst_gets_only_its_share),
        TEST(work_that_traps_slow_down_keeps_its_share),
        TEST(a_rhythm_as_slow_as_the_rounds_is_not_followed),
        TEST(samples_are_scaled_to_the_total),
        TEST(a_total_that_chance_cannot_explain_is_not_observed),
        TEST(looks_at_a_process_that_queues_are_stretched_further),
        TEST(time_without_probes_goes_to_no_earlier_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
