#include "sampler/subscriptions.h"

#include <signal.h>

#include "unit.h"

#define PERIOD_NS 10
#define CPU       (&profile_types[PROFILE_CPU])
#define WALL      (&profile_types[PROFILE_WALL])
#define CALLS     (&profile_types[PROFILE_CALLS])

static GPtrArray *all;
static const struct labels *shop;
static const struct labels *mail;
static struct label_filter *only_shop;
static GString *got[2];
static const struct frame *const no_frames[1];

static int set_up(void **state G_GNUC_UNUSED)
{
    all = g_ptr_array_new_with_free_func((GDestroyNotify)subscription_free);
    shop = labels_get((struct label[]){{"pid", "7"}, {"service", "shop"}}, 2);
    mail = labels_get((struct label[]){{"pid", "9"}, {"service", "mail"}}, 2);
    only_shop = label_filter_new();
    label_filter_add(only_shop, "service", "shop");
    for (size_t i = 0; i < G_N_ELEMENTS(got); i++)
        got[i] = g_string_new(NULL);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    g_ptr_array_unref(all);
    labels_unref(shop);
    labels_unref(mail);
    label_filter_free(only_shop);
    for (size_t i = 0; i < G_N_ELEMENTS(got); i++)
        g_string_free(got[i], TRUE);
    return 0;
}

// As "TIME+WEIGHTxCOUNT FRAME...;".
static void write_down(const struct sample *sample, void *text)
{
    g_string_append_printf(text, "%ld+%ldx%ld", sample->time_ns, sample->weight, sample->count);
    for (uint32_t i = 0; i < sample->depth; i++)
        g_string_append_printf(text, " %s", sample->frames[i]->function->name);
    g_string_append_c(text, ';');
}

// Its samples go to the next of `got`.
static struct subscription *subscribe(const struct profile_type *type,
                                      const struct label_filter *filter, int64_t from_ns,
                                      int64_t to_ns)
{
    struct subscription *subscription = subscription_new(
        &(struct interest){
            .type = type, .filter = filter, .deliver = write_down, .data = got[all->len]},
        PERIOD_NS);

    subscription->from_ns = from_ns;
    subscription->to_ns = to_ns;
    g_ptr_array_add(all, subscription);
    return subscription;
}

static void deliver(const struct profile_type *type, const struct labels *labels, int64_t time_ns)
{
    subscriptions_deliver(
        all, type,
        &(struct sample){
            .time_ns = time_ns, .count = 1, .weight = 5, .labels = labels, .frames = no_frames});
}

static void deliver_span(const struct labels *labels, int64_t from_ns, int64_t to_ns)
{
    subscriptions_deliver_span(
        all, WALL,
        &(struct sample){
            .time_ns = from_ns, .weight = to_ns - from_ns, .labels = labels, .frames = no_frames});
}

static void assert_lines(const GPtrArray *lines, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < lines->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)lines->pdata[i]);
    assert_string_equal(text->str, expected);
}

static void a_sample_at_an_edge_is_in_the_later_window(void **state G_GNUC_UNUSED)
{
    subscribe(CPU, NULL, 100, 200);
    subscribe(CPU, NULL, 200, 300);
    for (int64_t edge_ns = 100; edge_ns <= 300; edge_ns += 100) {
        deliver(CPU, shop, edge_ns - 1);
        deliver(CPU, shop, edge_ns);
    }
    assert_string_equal(got[0]->str, "100+5x1;199+5x1;");
    assert_string_equal(got[1]->str, "200+5x1;299+5x1;");
}

static void nothing_comes_before_the_window_opens(void **state G_GNUC_UNUSED)
{
    struct subscription *subscription = subscription_new(
        &(struct interest){.type = WALL, .deliver = write_down, .data = got[0]}, PERIOD_NS);

    g_ptr_array_add(all, subscription);
    deliver(WALL, shop, 100);
    deliver_span(shop, 100, 200);
    assert_string_equal(got[0]->str, "");
    assert_true(subscriptions_want(all, WALL, shop));
}

static void a_span_is_cut_to_each_window(void **state G_GNUC_UNUSED)
{
    subscribe(WALL, NULL, 100, 155);
    subscribe(WALL, NULL, 155, 300);
    deliver_span(shop, 50, 100);
    deliver_span(shop, 80, 400);
    deliver_span(shop, 300, 400);
    assert_string_equal(got[0]->str, "100+55x5;");
    assert_string_equal(got[1]->str, "155+145x15;");
}

static void short_spans_count_the_periods_that_end_in_them(void **state G_GNUC_UNUSED)
{
    subscribe(WALL, NULL, 100, 200);
    for (int64_t time_ns = 100; time_ns < 120; time_ns += 4)
        deliver_span(shop, time_ns, time_ns + 4);
    assert_string_equal(got[0]->str, "100+4x0;104+4x0;108+4x1;112+4x0;116+4x1;");
}

static void type_and_filter_choose_the_samples(void **state G_GNUC_UNUSED)
{
    subscribe(CPU, only_shop, 0, 100);
    subscribe(WALL, only_shop, 0, 100);
    deliver(CPU, mail, 1);
    deliver(CPU, shop, 2);
    deliver(CALLS, shop, 3);
    deliver_span(mail, 10, 20);
    deliver_span(shop, 20, 30);
    assert_string_equal(got[0]->str, "2+5x1;");
    assert_string_equal(got[1]->str, "20+10x1;");
}

static void a_filter_on_samples_labels_still_wants_the_process(void **state G_GNUC_UNUSED)
{
    g_autoptr(const_labels) of_worker = labels_with(shop, "thread", "worker");

    label_filter_add(only_shop, "thread", "worker");
    subscribe(CALLS, only_shop, 0, 100);
    assert_true(subscriptions_want(all, CALLS, shop));
    assert_true(subscriptions_want(all, CALLS, NULL));
    assert_false(subscriptions_want(all, CALLS, mail));
    assert_false(subscriptions_want(all, CPU, NULL));
    deliver(CALLS, shop, 1);
    deliver(CALLS, of_worker, 2);
    assert_string_equal(got[0]->str, "2+5x1;");
}

static void native_frames_go_only_to_those_who_asked(void **state G_GNUC_UNUSED)
{
    const struct frame *frames[] = {frame_get_marker("memcpy"), frame_get_marker("String#*")};

    subscribe(CPU, NULL, 0, 100);
    subscribe(CPU, only_shop, 0, 100)->interest.wants_native = true;
    subscriptions_deliver(
        all, CPU,
        &(struct sample){.labels = shop, .depth = 2, .frames = frames, .native_depth = 1});
    assert_string_equal(got[0]->str, "0+0x0 String#*;");
    assert_string_equal(got[1]->str, "0+0x0 memcpy String#*;");
    assert_true(subscriptions_want_native(all, shop));
    assert_false(subscriptions_want_native(all, mail));
    frame_unref(frames[0]);
    frame_unref(frames[1]);
}

static void one_waiting_client_ends_the_patience(void **state G_GNUC_UNUSED)
{
    subscribe(CPU, NULL, 0, 100)->interest.is_patient = true;
    assert_true(subscriptions_are_patient(all));
    subscribe(WALL, NULL, 0, 100);
    assert_false(subscriptions_are_patient(all));
}

static void it_is_refused_only_if_no_process_was_covered(void **state G_GNUC_UNUSED)
{
    const struct subscription *of_all = subscribe(CALLS, NULL, 0, 100);
    const struct subscription *of_shop = subscribe(CALLS, only_shop, 0, 100);

    subscriptions_cover(all, CALLS, shop, "it has no probes");
    subscriptions_cover(all, CALLS, mail, NULL);
    subscriptions_cover(all, CPU, shop, NULL);

    g_auto(outcome_t) partial = subscription_outcome(of_all, 0);
    assert_true(partial.had_process);
    assert_null(partial.refusal);
    assert_lines(partial.notes, "pid 7: left out, because it has no probes\n"
                                "the other processes were profiled\n");

    g_auto(outcome_t) refused = subscription_outcome(of_shop, 0);
    assert_false(refused.had_process);
    assert_string_equal(refused.refusal, "pid 7: it has no probes");
    assert_lines(refused.notes, "pid 7: left out, because it has no probes\n");
}

static void an_unreadable_process_is_left_out_of_every_type(void **state G_GNUC_UNUSED)
{
    const struct subscription *cpu = subscribe(CPU, NULL, 0, 100);
    const struct subscription *wall = subscribe(WALL, only_shop, 0, 100);

    subscriptions_leave_out(all, mail, "it is unreadable");
    subscriptions_leave_out(all, shop, "it is unreadable");

    g_auto(outcome_t) of_cpu = subscription_outcome(cpu, 0);
    g_auto(outcome_t) of_wall = subscription_outcome(wall, 0);
    assert_string_equal(of_cpu.refusal, "pid 9: it is unreadable");
    assert_lines(of_cpu.notes, "pids 7, 9: left out, because it is unreadable\n");
    assert_lines(of_wall.notes, "pid 7: left out, because it is unreadable\n");
}

static void only_a_fault_is_a_crash(void **state G_GNUC_UNUSED)
{
    const struct subscription *of_all = subscribe(CALLS, NULL, 0, 100);
    const struct subscription *of_shop = subscribe(CALLS, only_shop, 0, 100);

    subscriptions_report_death(all, CALLS, shop, SIGKILL);
    subscriptions_report_death(all, CALLS, mail, SIGSEGV);
    subscriptions_report_death(all, CALLS, mail, SIGABRT);

    g_auto(outcome_t) crashed = subscription_outcome(of_all, 0);
    g_auto(outcome_t) killed = subscription_outcome(of_shop, 0);
    assert_contains(crashed.crash, "pid 9: it crashed while it was probed, by signal 11");
    assert_null(killed.crash);
    assert_lines(killed.notes, "pid 7: it was killed while it was probed, by signal 9 (Killed)\n");
}

static void a_new_window_forgets_the_last_outcome(void **state G_GNUC_UNUSED)
{
    struct subscription *subscription = subscribe(CALLS, NULL, 0, 100);

    deliver(CALLS, shop, 1);
    subscriptions_leave_out(all, mail, "it is unreadable");
    subscriptions_report_death(all, CALLS, shop, SIGSEGV);

    g_auto(outcome_t) first = subscription_outcome(subscription, 30);
    assert_true(first.had_process);
    assert_int_equal(first.lost, 30);
    subscription_start_anew(subscription, 30);

    g_auto(outcome_t) second = subscription_outcome(subscription, 34);
    assert_false(second.had_process);
    assert_int_equal(second.lost, 4);
    assert_null(second.refusal);
    assert_null(second.crash);
    assert_lines(second.notes, "");
}

static void processes_with_one_note_share_a_line(void **state G_GNUC_UNUSED)
{
    struct notes *notes = notes_new();

    notes_add(notes, 30, "thinned");
    notes_add(notes, 5, "paused");
    notes_add(notes, 4, "thinned");
    notes_add(notes, 30, "thinned");

    g_autoptr(GPtrArray) lines = notes_lines(notes);
    assert_lines(lines, "pids 4, 30: thinned\npid 5: paused\n");
    notes_free(notes);
}

static void notes_say_when_they_are_cut_short(void **state G_GNUC_UNUSED)
{
    struct notes *notes = notes_new();

    for (pid_t pid = 1; pid <= 1000; pid++) {
        g_autofree char *text = g_strdup_printf("note %d", pid);

        notes_add(notes, pid, "shared");
        notes_add(notes, pid, text);
    }

    g_autoptr(GPtrArray) lines = notes_lines(notes);
    assert_int_equal(lines->len, 21);
    assert_true(g_str_has_suffix(lines->pdata[0], ", 255, 256 and others: shared"));
    assert_string_equal(lines->pdata[19], "pid 19: note 19");
    assert_string_equal(lines->pdata[20], "further notes are left out");
    notes_free(notes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_sample_at_an_edge_is_in_the_later_window, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(nothing_comes_before_the_window_opens, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_span_is_cut_to_each_window, set_up, tear_down),
        cmocka_unit_test_setup_teardown(short_spans_count_the_periods_that_end_in_them, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(type_and_filter_choose_the_samples, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_filter_on_samples_labels_still_wants_the_process, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(native_frames_go_only_to_those_who_asked, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(one_waiting_client_ends_the_patience, set_up, tear_down),
        cmocka_unit_test_setup_teardown(it_is_refused_only_if_no_process_was_covered, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(an_unreadable_process_is_left_out_of_every_type, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(only_a_fault_is_a_crash, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_new_window_forgets_the_last_outcome, set_up, tear_down),
        cmocka_unit_test_setup_teardown(processes_with_one_note_share_a_line, set_up, tear_down),
        cmocka_unit_test_setup_teardown(notes_say_when_they_are_cut_short, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
