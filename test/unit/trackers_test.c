// The trackers of loads and calls, fed with made-up hits.
#include "ruby/features.h"
#include "sampler/probes/tracker.h"
#include "sampler/subscriptions.h"
#include "unit.h"

#define STACK_TOP  0x10000
#define FRAME_SIZE 56
#define FIBER      1

static const struct tracker_class *tracker;
static void *tracked;
static struct feed feed;
static struct probe_tally tallies[PROBE_TALLIES];
static GPtrArray *subscriptions;
static GPtrArray *frames; // of the hit that is being taken
static GString *got;
static struct target no_target;
static struct probe_slot slot;
static uint64_t features;

// It takes the place of sampler/target.c, so that no process is needed.
void target_name_sample(struct target *target G_GNUC_UNUSED, const struct raw_sample *raw,
                        struct ruby_stack *stack G_GNUC_UNUSED, struct sample *sample)
{
    sample->time_ns = (int64_t)raw->time_ns;
    sample->labels = feed.process;
    sample->depth = frames->len;
    sample->frames = (const struct frame *const *)frames->pdata;
}

// These take the place of ruby/features.c.
uint64_t ruby_find_loaded_features(const struct ruby *ruby G_GNUC_UNUSED)
{
    return 0;
}

uint64_t ruby_count_features(const struct ruby *ruby G_GNUC_UNUSED, uint64_t variable G_GNUC_UNUSED)
{
    return features;
}

static void write_step(const struct sample *sample)
{
    const struct frame *method = sample->frames[0];

    g_string_append_printf(got, "%ld fiber %lu level %u %s %s %s:%d", sample->time_ns,
                           sample->step->fiber, sample->step->level,
                           sample->step->is_return ? "<-" : "->", method->function->name,
                           method->function->file, method->line);
    if (sample->step->is_return)
        g_string_append_printf(got, " took %ld", sample->weight);
}

static void write_stack(const struct sample *sample)
{
    const char *feature = labels_find(sample->labels, "feature");

    g_string_append_printf(got, "%ld", sample->time_ns);
    for (uint32_t i = sample->depth; i-- > 0;)
        g_string_append_printf(got, " %s", sample->frames[i]->function->name);
    g_string_append_printf(got, " count %ld weight %ld", sample->count, sample->weight);
    if (feature)
        g_string_append_printf(got, " feature %s", feature);
}

static void write_down(const struct sample *sample, void *data G_GNUC_UNUSED)
{
    if (sample->step)
        write_step(sample);
    else
        write_stack(sample);
    g_string_append_c(got, '\n');
}

// Of the samples since the last time.
#define assert_got(expected)                                                                       \
    do {                                                                                           \
        assert_string_equal(got->str, expected);                                                   \
        g_string_truncate(got, 0);                                                                 \
    } while (0)

static void look(struct reading reading)
{
    static const struct raw_counters counters;

    reading.counters = &counters;
    tracker->poll(tracked, &feed, &reading);
}

static void start(const struct tracker_class *class, const struct profile_type *type)
{
    struct subscription *subscription =
        subscription_new(&(struct interest){.type = type, .deliver = write_down}, 1);

    subscription->from_ns = 0;
    subscription->to_ns = INT64_MAX;
    g_ptr_array_add(subscriptions, subscription);
    feed.type = type;
    tracker = class;
    tracked = g_malloc0(class->size);
    look((struct reading){.is_first = true});
}

static int set_up(void **state G_GNUC_UNUSED)
{
    subscriptions = g_ptr_array_new_with_free_func((GDestroyNotify)subscription_free);
    frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    got = g_string_new(NULL);
    memset(tallies, 0, sizeof(tallies));
    features = 50;
    feed = (struct feed){.subscriptions = subscriptions,
                         .target = &no_target,
                         .slot = &slot,
                         .stack = ruby_stack_new(),
                         .process = labels_get(&(struct label){"pid", "7"}, 1),
                         .tallies = tallies};
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    tracker->clear(tracked);
    g_free(tracked);
    labels_unref(feed.process);
    ruby_stack_free(feed.stack);
    g_string_free(got, TRUE);
    g_ptr_array_unref(frames);
    g_ptr_array_unref(subscriptions);
    return 0;
}

// A name with a capital is a C method's. The others begin at line 1 of app.rb, and are at line 5.
static const struct frame *frame_named(const char *name)
{
    const bool is_c = g_ascii_isupper(name[0]);
    const struct function *function = function_get(name, is_c ? FRAME_C_FILE : "app.rb", !is_c);
    const struct frame *frame = frame_get(function, is_c ? 0 : 5);

    function_unref(function);
    return frame;
}

// The stack is from the root, with spaces between its frames.
static void hit(int64_t time_ns, const char *stack, struct raw_event event)
{
    static struct raw_sample raw;
    g_auto(GStrv) names = g_strsplit(stack, " ", -1);

    for (char **name = names; *name; name++)
        g_ptr_array_insert(frames, 0, (void *)frame_named(*name));
    event.weight = 1;
    event.frame = STACK_TOP - frames->len * FRAME_SIZE;
    event.context = event.context ? event.context : FIBER;
    raw.time_ns = (uint64_t)time_ns;
    tracker->take(tracked, &feed, &event, &raw);
    g_ptr_array_set_size(frames, 0);
}

#define HIT(time_ns, stack, ...) hit(time_ns, stack, (struct raw_event){.site = __VA_ARGS__})

static void a_load_weighs_the_time_not_spent_in_those_inside(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE, .name = "rack");
    HIT(110, "main top", SITE_REQUIRE, .name = "uri");
    assert_got("");
    HIT(140, "main top", SITE_REQUIRE_RESULT, .value = 1);
    HIT(200, "main", SITE_REQUIRE_RESULT, .value = 1);
    assert_got("140 main (require rack) top (require uri) count 1 weight 30 feature uri\n"
               "200 main (require rack) count 1 weight 70 feature rack\n");
}

static void a_feature_that_was_there_takes_time_but_is_no_load(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE, .name = "set");
    HIT(102, "main", SITE_REQUIRE_RESULT, .value = 0);
    assert_got("102 main (require set) count 0 weight 2 feature set\n");
}

static void without_a_result_the_loaded_features_tell(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE_NAMED, .name = "set", .value = 40);
    HIT(110, "main", SITE_REQUIRE_END, .value = 41);
    HIT(120, "main", SITE_REQUIRE_NAMED, .name = "set", .value = 41);
    HIT(121, "main", SITE_REQUIRE_END, .value = 41);
    assert_got("110 main (require set) count 1 weight 10 feature set\n"
               "121 main (require set) count 0 weight 1 feature set\n");
}

static void a_load_that_raised_ends_at_its_last_sign_of_life(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE, .name = "broken");
    HIT(130, "main top", SITE_RAISE);
    assert_got("");
    HIT(900, "main", SITE_REQUIRE, .name = "set");
    HIT(910, "main", SITE_REQUIRE_RESULT, .value = 1);
    assert_got("130 main (require broken) count 0 weight 30 feature broken\n"
               "910 main (require set) count 1 weight 10 feature set\n");
}

static void a_deeper_load_under_other_callers_is_not_nested(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main boot", SITE_REQUIRE, .name = "thrown");
    HIT(200, "main run job", SITE_REQUIRE, .name = "set");
    HIT(210, "main run job", SITE_REQUIRE_RESULT, .value = 1);
    assert_got("210 main run job (require set) count 1 weight 10 feature set\n");
}

static void the_end_of_a_load_that_was_not_seen_to_begin_is_ignored(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(50, "main", SITE_REQUIRE_RESULT, .value = 1);
    HIT(100, "main", SITE_REQUIRE, .name = "rack");
    HIT(110, "main top", SITE_REQUIRE_RESULT, .value = 1);
    HIT(120, "main", SITE_REQUIRE_RESULT, .value = 1);
    assert_got("120 main (require rack) count 1 weight 20 feature rack\n");
}

static void each_fiber_has_its_own_loads(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE, .name = "rack");
    HIT(110, "main top", SITE_REQUIRE, .name = "uri", .context = 2);
    HIT(120, "main", SITE_REQUIRE_RESULT, .value = 1);
    HIT(150, "main top", SITE_REQUIRE_RESULT, .value = 1, .context = 2);
    assert_got("120 main (require rack) count 1 weight 20 feature rack\n"
               "150 main top (require uri) count 1 weight 40 feature uri\n");
}

static void a_pause_or_an_exit_ends_the_open_loads(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    HIT(100, "main", SITE_REQUIRE, .name = "rack");
    HIT(130, "main top", SITE_RAISE);
    look((struct reading){.now_ns = 200});
    assert_got("");
    look((struct reading){.now_ns = 300, .was_paused = true});
    HIT(310, "main", SITE_REQUIRE_RESULT, .value = 1);
    assert_got("130 main (require rack) count 0 weight 30 feature rack\n");

    HIT(400, "main", SITE_REQUIRE, .name = "uri");
    HIT(405, "main top", SITE_RAISE);
    tracker->poll(tracked, &feed, &(struct reading){.now_ns = 500, .counters = NULL});
    assert_got("405 main (require uri) count 0 weight 5 feature uri\n");
}

static void looks_stand_for_repeats_but_not_for_loads(void **state G_GNUC_UNUSED)
{
    start(&load_tracker, &profile_types[PROFILE_REQUIRE]);
    feed.look = 1;
    feed.scale = 10;
    HIT(100, "main", SITE_REQUIRE, .name = "set");
    HIT(102, "main", SITE_REQUIRE_RESULT, .value = 0);
    HIT(110, "main", SITE_REQUIRE, .name = "uri");
    HIT(140, "main", SITE_REQUIRE_RESULT, .value = 1);
    features += 4;
    look(
        (struct reading){.since_ns = 90, .now_ns = 200, .is_edge = true, .was_intermittent = true});
    assert_got("140 main (require uri) count 1 weight 30 feature uri\n"
               "90 (not observed) count 3 weight 0\n"
               "102 main (require set) count 0 weight 20 feature set\n");
}

static void each_return_is_paired_with_its_entry(void **state G_GNUC_UNUSED)
{
    start(&flow_tracker, &call_steps_type);
    HIT(10, "main fib", SITE_METHOD_ENTRY);
    HIT(20, "main fib fib", SITE_METHOD_ENTRY);
    HIT(23, "main fib fib", SITE_METHOD_RETURN);
    HIT(50, "main fib", SITE_METHOD_RETURN);
    assert_got("10 fiber 1 level 0 -> fib app.rb:1\n"
               "20 fiber 1 level 1 -> fib app.rb:1\n"
               "23 fiber 1 level 1 <- fib app.rb:5 took 3\n"
               "50 fiber 1 level 0 <- fib app.rb:5 took 40\n");
}

static void a_c_method_is_shown_at_its_call(void **state G_GNUC_UNUSED)
{
    start(&flow_tracker, &call_steps_type);
    HIT(10, "main Class#new Array#initialize", SITE_C_ENTRY);
    HIT(12, "main Class#new Array#initialize", SITE_C_RETURN);
    assert_got("10 fiber 1 level 0 -> Array#initialize app.rb:5\n"
               "12 fiber 1 level 0 <- Array#initialize app.rb:5 took 2\n");
}

static void a_hit_further_out_ends_calls_that_fired_no_return(void **state G_GNUC_UNUSED)
{
    start(&flow_tracker, &call_steps_type);
    HIT(10, "main save", SITE_METHOD_ENTRY);
    HIT(20, "main save check", SITE_METHOD_ENTRY);
    HIT(30, "main save log", SITE_METHOD_ENTRY);
    HIT(45, "main save", SITE_METHOD_RETURN);
    assert_got("10 fiber 1 level 0 -> save app.rb:1\n"
               "20 fiber 1 level 1 -> check app.rb:1\n"
               "30 fiber 1 level 1 <- check app.rb:1 took 10\n"
               "30 fiber 1 level 1 -> log app.rb:1\n"
               "45 fiber 1 level 1 <- log app.rb:1 took 15\n"
               "45 fiber 1 level 0 <- save app.rb:5 took 35\n");
}

static void a_return_with_no_entry_on_its_fiber_has_no_length(void **state G_GNUC_UNUSED)
{
    start(&flow_tracker, &call_steps_type);
    HIT(10, "main save", SITE_METHOD_ENTRY);
    HIT(20, "main save", SITE_METHOD_RETURN, .context = 2);
    HIT(30, "main save", SITE_METHOD_RETURN);
    assert_got("10 fiber 1 level 0 -> save app.rb:1\n"
               "20 fiber 2 level 0 <- save app.rb:5 took -1\n"
               "30 fiber 1 level 0 <- save app.rb:5 took 20\n");
}

static void tallied_calls_are_counted_once(void **state G_GNUC_UNUSED)
{
    start(&call_tracker, &profile_types[PROFILE_CALLS]);
    HIT(10, "main save", SITE_METHOD_ENTRY, .key = PROBE_TALLIES + 3);
    assert_got("10 main save count 1 weight 1\n");
    tallies[3] = (struct probe_tally){.key = PROBE_TALLIES + 3, .count = 40};
    look((struct reading){.since_ns = 5, .now_ns = 100});
    look((struct reading){.since_ns = 100, .now_ns = 200});
    tallies[3].count = 42;
    HIT(210, "main save", SITE_METHOD_ENTRY, .key = PROBE_TALLIES + 3);
    look((struct reading){.since_ns = 200, .now_ns = 300});
    assert_got("5 main save count 40 weight 40\n"
               "210 main save count 1 weight 1\n"
               "200 main save count 2 weight 2\n");
}

static void a_tally_under_another_key_is_not_taken(void **state G_GNUC_UNUSED)
{
    start(&call_tracker, &profile_types[PROFILE_CALLS]);
    tallies[0].count = 7;
    tallies[3] = (struct probe_tally){.key = PROBE_TALLIES + 3, .count = 40};
    HIT(10, "main save", SITE_METHOD_ENTRY, .key = 3);
    HIT(20, "main untallied", SITE_METHOD_ENTRY, .key = 0);
    look((struct reading){.since_ns = 30});
    assert_got("10 main save count 1 weight 1\n"
               "20 main untallied count 1 weight 1\n");
    tallies[3] = (struct probe_tally){.key = 3, .count = 2};
    look((struct reading){.since_ns = 40});
    assert_got("40 main save count 2 weight 2\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_load_weighs_the_time_not_spent_in_those_inside, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_feature_that_was_there_takes_time_but_is_no_load, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(without_a_result_the_loaded_features_tell, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_load_that_raised_ends_at_its_last_sign_of_life, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_deeper_load_under_other_callers_is_not_nested, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_end_of_a_load_that_was_not_seen_to_begin_is_ignored,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_fiber_has_its_own_loads, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_pause_or_an_exit_ends_the_open_loads, set_up, tear_down),
        cmocka_unit_test_setup_teardown(looks_stand_for_repeats_but_not_for_loads, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(each_return_is_paired_with_its_entry, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_c_method_is_shown_at_its_call, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_hit_further_out_ends_calls_that_fired_no_return, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_return_with_no_entry_on_its_fiber_has_no_length, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(tallied_calls_are_counted_once, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_tally_under_another_key_is_not_taken, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
