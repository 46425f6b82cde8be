#include "format/gzip.h"
#include "format/pprof_reader.h"
#include "push.pb-c.h"
#include "push/pusher.h"
#include "push/requests.h"
#include "samples.h"
#include "unit.h"

#define MIB (1 << 20)

// Checks each request against Pyroscope's default limits, and their sum against the profile.
static GPtrArray *split(const struct profile *profile)
{
    g_autoptr(const_labels) none = labels_get(NULL, 0);
    g_autoptr(GPtrArray) requests = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    GPtrArray *parts = g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
    int64_t count = 0, weight = 0, time_ns = 0;

    push_requests_make(profile, none, requests);
    for (guint i = 0; i < requests->len; i++) {
        Push__Request *request = push__request__unpack(NULL, g_bytes_get_size(requests->pdata[i]),
                                                       g_bytes_get_data(requests->pdata[i], NULL));
        const ProtobufCBinaryData *sent = &request->series[0]->samples[0]->profile;
        g_autoptr(GBytes) file = g_bytes_new(sent->data, sent->len);
        struct profile *part = NULL;

        push__request__free_unpacked(request, NULL);
        assert_true(pprof_read(file, &(struct pprof_reading){0}, &part, NULL));
        assert_in_range(gzip_expanded_size(file), 1, 2000000);
        assert_in_range(profile_row_count(part), 1, 16000);
        assert_true(profile_header(part)->time_ns > time_ns);
        time_ns = profile_header(part)->time_ns;
        count += profile_total_count(part);
        weight += profile_total_weight(part);
        g_ptr_array_add(parts, part);
    }
    assert_int_equal(count, profile_total_count(profile));
    assert_int_equal(weight, profile_total_weight(profile));
    return parts;
}

static void a_request_holds_at_most_16000_samples(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    for (int32_t line = 1; line <= 16000; line++)
        add_stack(profile, "a", line, "1");
    add_stack(profile, "a", 1, "2"); // the same sample, once its pid is gone
    g_autoptr(GPtrArray) whole = split(profile);
    assert_int_equal(whole->len, 1);

    add_stack(profile, "b", 1, "1");
    g_autoptr(GPtrArray) parts = split(profile);
    assert_int_equal(parts->len, 2);
}

static void a_large_profile_is_split_by_size(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();

    for (int i = 0; i < 5001; i++) {
        g_autofree char *name = g_strdup_printf("m%01000d", i);
        add_stack(profile, name, 1, "1");
    }
    g_autoptr(GPtrArray) parts = split(profile);
    assert_in_range(parts->len, 3, 8);
}

static void an_estimate_is_sent_with_its_number_of_samples(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(const_labels) none = labels_get(NULL, 0);
    const struct frame *frame = new_frame("a", 1);

    profile_add(profile, &(struct sample){.count = 500,
                                          .labels = none,
                                          .depth = 1,
                                          .frames = &frame,
                                          .is_estimate = true,
                                          .observations = 7});
    frame_unref(frame);

    g_autoptr(GPtrArray) parts = split(profile);
    assert_int_equal(profile_row(parts->pdata[0], 0)->observations, 7);
}

static void an_idle_window_sends_nothing(G_GNUC_UNUSED void **state)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(GPtrArray) parts = split(profile);

    assert_int_equal(parts->len, 0);
}

// Each frame's line is its distance from the root.
static void assert_stack_is_sent(int32_t depth, int expected_gaps)
{
    g_autoptr(profile_t) profile = new_profile();
    g_autoptr(const_labels) none = labels_get(NULL, 0);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);

    for (int32_t line = depth; line > 0; line--)
        g_ptr_array_add(frames, (void *)new_frame("a", line));
    add_frames(profile, (const struct frame *const *)frames->pdata, frames->len, none);

    g_autoptr(GPtrArray) parts = split(profile);
    const struct stack_node *nodes = stack_tree_nodes(profile_stacks(parts->pdata[0]));
    const uint32_t leaf = profile_row(parts->pdata[0], 0)->stack;
    int gaps = 0;

    assert_int_equal(nodes[leaf].depth, 1000);
    for (uint32_t id = leaf; id != STACK_EMPTY; id = nodes[id].parent) {
        const int32_t place = (int32_t)nodes[id].depth;

        if (g_str_equal(nodes[id].frame->function->name, "(truncated)"))
            gaps++;
        else
            assert_int_equal(nodes[id].frame->line, gaps ? place : place + depth - 1000);
    }
    assert_int_equal(gaps, expected_gaps);
}

static void a_deep_stack_keeps_its_leaves_and_its_root(G_GNUC_UNUSED void **state)
{
    assert_stack_is_sent(1000, 0);
    assert_stack_is_sent(1001, 1);
    assert_stack_is_sent(1024, 1);
}

// The pusher is not started, so nothing is sent. A long label makes each request just over 1 MiB.
static void the_backlog_is_bounded(G_GNUC_UNUSED void **state)
{
    g_autofree char *padding = g_strnfill(MIB, 'x');
    g_autofree char *label = g_strconcat("padding=", padding, NULL);
    g_autoptr(profile_t) profile = new_profile();
    struct pusher *pusher = pusher_new(&(struct push_settings){.url = "http://127.0.0.1"},
                                       (char *[]){label, NULL}, NULL);

    add_stack(profile, "b|a", 1, "1");
    for (int added = 1; added <= 40; added++) {
        pusher_add(pusher, &(struct window){.profiles[PROFILE_CPU] = profile});
        assert_int_equal(pusher_totals(pusher).backlog_bytes / MIB, MIN(added, 15));
        assert_int_equal(pusher_totals(pusher).dropped_backlog_full, MAX(added - 15, 0));
    }
    pusher_free(pusher);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_holds_at_most_16000_samples),
        cmocka_unit_test(a_large_profile_is_split_by_size),
        cmocka_unit_test(an_estimate_is_sent_with_its_number_of_samples),
        cmocka_unit_test(an_idle_window_sends_nothing),
        cmocka_unit_test(a_deep_stack_keeps_its_leaves_and_its_root),
        cmocka_unit_test(the_backlog_is_bounded),
    };

    return cmocka_run_group_tests_name("push", tests, NULL, NULL);
}
