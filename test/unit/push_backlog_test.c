// The tests stand in for the senders, and for history.
#include "base/clock.h"
#include "base/error.h"
#include "profile/window.h"
#include "push/catch_up.h"
#include "pushed.h"
#include "samples.h"

#define MIB     (1 << 20)
#define WINDOWS 12

static const bool cpu_only[PROFILE_TYPE_COUNT] = {[PROFILE_CPU] = true};
static const char *const services[] = {"shop", "mail"};

// The last WINDOWS windows. Each service has `lines` samples in each, with a stack of their own.
struct scene {
    struct push_labelling *labelling;
    struct backlog *backlog;
    int64_t start_ms;
    int32_t lines;
    _Atomic int refusals; // of history, for lack of room
    int missing;          // a window that history lacks, or -1
    struct profile *taken[G_N_ELEMENTS(services)][WINDOWS];
};

static struct push_span span_of(const struct scene *scene, int64_t window)
{
    return (struct push_span){scene->start_ms + window * WINDOW_MS,
                              scene->start_ms + (window + 1) * WINDOW_MS};
}

static struct profile *make_window(const struct scene *scene, struct push_span span)
{
    struct profile *profile = new_profile();

    profile_set_window(profile, span.from_ms * NS_PER_MS, WINDOW_MS * NS_PER_MS);
    for (size_t i = 0; i < G_N_ELEMENTS(services); i++) {
        g_autoptr(const_labels) labels = labels_get(&(struct label){"service", services[i]}, 1);

        for (int32_t line = 1; line <= scene->lines; line++) {
            const struct frame *frame = new_frame("a", line);

            add_frames(profile, &frame, 1, labels);
            frame_unref(frame);
        }
    }
    return profile;
}

static struct push_span find(void *data, struct push_span span)
{
    const struct scene *scene = data;
    int64_t index = MAX(span.from_ms - scene->start_ms, 0) / WINDOW_MS;

    index += index == scene->missing;
    return index < WINDOWS && span_of(scene, index).from_ms < span.to_ms ? span_of(scene, index)
                                                                         : (struct push_span){0};
}

static struct profile *read_window(void *data, G_GNUC_UNUSED enum profile_kind kind,
                                   struct push_span window, GError **error)
{
    struct scene *scene = data;

    if (scene->refusals-- <= 0)
        return make_window(scene, window);
    g_set_error(error, RBLOUPE_ERROR, ERROR_NO_ROOM, "no room");
    return NULL;
}

static int set_up(void **state)
{
    struct scene *scene = *state = g_new0(struct scene, 1);

    scene->labelling = push_labelling_new(NULL, NULL, NULL);
    scene->start_ms = (clock_epoch_ms() / WINDOW_MS - WINDOWS) * WINDOW_MS;
    scene->lines = 100;
    scene->missing = -1;
    return 0;
}

static int tear_down(void **state)
{
    struct scene *scene = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(services); i++) {
        for (int window = 0; window < WINDOWS; window++)
            profile_free(scene->taken[i][window]);
    }
    backlog_free(scene->backlog);
    push_labelling_free(scene->labelling);
    g_free(scene);
    return 0;
}

static void add_window(struct scene *scene, int window)
{
    g_autoptr(profile_t) profile = make_window(scene, span_of(scene, window));
    g_autoptr(GPtrArray) batches = push_batches_make(profile, scene->labelling, NULL);

    while (batches->len)
        backlog_add(scene->backlog, g_ptr_array_steal_index(batches, 0));
    scene->backlog->through_ms[PROFILE_CPU] = span_of(scene, window).to_ms;
    backlog_trim(scene->backlog, span_of(scene, window).to_ms);
}

static struct push_stream *stream_of(const struct scene *scene, size_t service)
{
    return backlog_stream(scene->backlog, PROFILE_CPU, services[service]);
}

// Returns the window that the request was of, or -1 if there was none.
static int send_one(struct scene *scene, size_t service, enum delivery delivery)
{
    struct push_stream *stream = stream_of(scene, service);
    if (!stream->batches.length)
        return -1;

    g_autoptr(profile_t) part = read_request(backlog_begin_sending(stream));
    const int64_t window =
        (profile_header(part)->time_ns / NS_PER_MS - scene->start_ms) / WINDOW_MS;
    struct profile **taken = &scene->taken[service][window];

    *taken = *taken ? *taken : new_profile();
    if (delivery == DELIVERY_DONE)
        profile_merge(*taken, part, NULL, false);
    stream->backoff.failures = delivery == DELIVERY_LATER;
    backlog_end_sending(scene->backlog, stream, delivery);
    return (int)window;
}

static void assert_taken_once(const struct scene *scene, size_t service)
{
    for (int window = 0; window < WINDOWS; window++) {
        const struct profile *taken = scene->taken[service][window];
        const int32_t expected = window == scene->missing ? 0 : scene->lines;

        assert_int_equal(taken ? profile_total_count(taken) : 0, expected);
        assert_int_equal(taken ? profile_row_count(taken) : 0, expected);
    }
}

// The first service is always taken. Returns whether it has nothing left.
static bool serve_once(struct scene *scene, enum delivery second)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scene->backlog->lock);

    send_one(scene, 0, DELIVERY_DONE);
    send_one(scene, 1, second);
    if (second == DELIVERY_DONE)
        return !backlog_totals(scene->backlog, clock_epoch_ms()).behind_seconds;
    return !scene->backlog->unread[PROFILE_CPU]->len && !stream_of(scene, 0)->gaps->len &&
           !stream_of(scene, 0)->batches.length;
}

static void catch_up(struct scene *scene, enum delivery second)
{
    struct catch_up *reader = catch_up_start(scene->backlog, scene->labelling,
                                             &(struct push_history){find, read_window, scene});

    assert_eventually(serve_once(scene, second));
    catch_up_stop(reader);
}

static void restart(struct scene *scene)
{
    g_autoptr(push_progress_t) saved = backlog_progress(scene->backlog);
    g_autoptr(GBytes) text = push_progress_encode(saved);
    g_autoptr(push_progress_t) earlier = push_progress_decode(text, NULL);
    const int64_t max_bytes = scene->backlog->max_bytes;

    backlog_free(scene->backlog);
    scene->backlog = backlog_new(max_bytes, true);
    backlog_resume(scene->backlog, earlier, cpu_only, span_of(scene, WINDOWS).from_ms);
}

static void a_refused_service_loses_only_its_own_oldest(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(8000, false);
    for (int window = 0; window < WINDOWS; window++) {
        add_window(scene, window);
        assert_in_range(scene->backlog->claim.bytes, 1, 8000);
        send_one(scene, 1, DELIVERY_LATER);
        // The other falls behind too, but by less.
        while (window % 2 && send_one(scene, 0, DELIVERY_DONE) >= 0)
            continue;
    }
    assert_taken_once(scene, 0);

    const int64_t dropped = scene->backlog->totals.dropped_backlog_full;
    assert_in_range(dropped, 1, WINDOWS - 1);
    assert_int_equal(send_one(scene, 1, DELIVERY_DONE), dropped);
}

static void small_refused_services_do_not_crowd_out_a_large_one(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(40000, false);
    for (int i = 0; i < 30; i++) {
        g_autoptr(profile_t) profile = make_window(scene, span_of(scene, 0));
        g_autoptr(GPtrArray) batches = push_batches_make(profile, scene->labelling, NULL);
        struct push_batch *batch = g_ptr_array_steal_index(batches, 0);

        g_free(batch->service);
        batch->service = g_strdup_printf("refused-%d", i);
        backlog_stream(scene->backlog, PROFILE_CPU, batch->service)->backoff.failures = 1;
        backlog_add(scene->backlog, batch);
    }
    scene->lines = 500;
    add_window(scene, 1);
    assert_true(scene->backlog->totals.dropped_backlog_full > 0);
    assert_int_equal(send_one(scene, 0, DELIVERY_DONE), 1);
    assert_int_equal(send_one(scene, 1, DELIVERY_DONE), 1);
}

static void what_did_not_fit_comes_from_history(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(8000, true);
    scene->missing = 2;
    scene->refusals = 1;
    for (int window = 0; window < WINDOWS; window++)
        add_window(scene, window);
    assert_in_range(backlog_request_count(scene->backlog), 1, WINDOWS);
    catch_up(scene, DELIVERY_DONE);
    assert_taken_once(scene, 0);
    assert_taken_once(scene, 1);
    assert_int_equal(scene->backlog->totals.dropped_backlog_full, 2);
}

static void a_restart_goes_on_where_each_service_was(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(MIB, true);
    for (int window = 0; window < 6; window++)
        add_window(scene, window);
    for (int window = 0; window < 4; window++)
        send_one(scene, 0, DELIVERY_DONE);
    send_one(scene, 1, DELIVERY_DONE);

    restart(scene);
    catch_up(scene, DELIVERY_LATER);
    assert_taken_once(scene, 0);
    assert_int_equal(backlog_request_count(scene->backlog), 1);

    restart(scene);
    catch_up(scene, DELIVERY_DONE);
    assert_taken_once(scene, 0);
    assert_taken_once(scene, 1);
}

static void a_window_larger_than_the_backlog_gets_through_across_a_restart(void **state)
{
    struct scene *scene = *state;

    scene->lines = 33000;
    scene->start_ms += (WINDOWS - 1) * WINDOW_MS;
    scene->backlog = backlog_new(MIB, true);
    add_window(scene, 0);
    assert_int_equal(backlog_request_count(scene->backlog), 6);
    while (send_one(scene, 1, DELIVERY_DONE) >= 0)
        continue;
    send_one(scene, 0, DELIVERY_DONE);

    g_autoptr(push_progress_t) earlier = backlog_progress(scene->backlog);
    const int64_t max_bytes = scene->backlog->claim.bytes / 2;
    backlog_free(scene->backlog);
    scene->backlog = backlog_new(max_bytes, true);
    backlog_resume(scene->backlog, earlier, cpu_only, span_of(scene, 0).to_ms);
    catch_up(scene, DELIVERY_DONE);
    assert_int_equal(profile_total_count(scene->taken[0][0]), scene->lines);
    assert_int_equal(profile_row_count(scene->taken[0][0]), scene->lines);
}

static bool has_batch(struct scene *scene)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&scene->backlog->lock);

    return stream_of(scene, 0)->batches.length > 0;
}

static void a_fresh_window_waits_for_one_old_one(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(MIB, true);
    push_gaps_add(scene->backlog->unread[PROFILE_CPU],
                  (struct push_gap){.span = {scene->start_ms, span_of(scene, WINDOWS - 2).to_ms}});

    struct catch_up *reader = catch_up_start(scene->backlog, scene->labelling,
                                             &(struct push_history){find, read_window, scene});
    assert_eventually(has_batch(scene));
    g_mutex_lock(&scene->backlog->lock);
    add_window(scene, WINDOWS - 1);
    g_mutex_unlock(&scene->backlog->lock);
    catch_up_stop(reader);
    assert_int_equal(send_one(scene, 0, DELIVERY_DONE), 0);
    assert_int_equal(send_one(scene, 0, DELIVERY_DONE), WINDOWS - 1);
}

static void a_request_that_always_fails_lets_the_next_go_first(void **state)
{
    struct scene *scene = *state;
    int failures = 0;

    scene->backlog = backlog_new(MIB, false);
    add_window(scene, 0);
    add_window(scene, 1);
    while (failures < 100 && send_one(scene, 0, DELIVERY_LATER) == 0)
        failures++;
    assert_int_equal(failures, 8);
}

static void what_is_an_hour_old_is_dropped_from_memory_and_from_the_gaps(void **state)
{
    struct scene *scene = *state;

    scene->backlog = backlog_new(8000, true);
    for (int window = 0; window < WINDOWS; window++)
        add_window(scene, window);
    backlog_trim(scene->backlog, scene->start_ms + 3400000);
    assert_int_equal(scene->backlog->totals.dropped_too_old, 0);
    backlog_trim(scene->backlog, span_of(scene, WINDOWS - 2).from_ms + 3500000 + WINDOW_MS);
    assert_int_equal(scene->backlog->totals.dropped_too_old, 2 * (WINDOWS - 1));
    assert_int_equal(send_one(scene, 0, DELIVERY_DONE), WINDOWS - 1);
}

static void a_damaged_progress_is_refused(G_GNUC_UNUSED void **state)
{
    const char *const texts[] = {
        "",
        "{\"version\":2,\"through\":{},\"owed\":[]}",
        "{\"version\":1,\"through\":{\"cpu\":-1},\"owed\":[]}",
        "{\"version\":1,\"through\":{},\"owed\":[{\"type\":\"cpu\",\"gaps\":[[1,2]]}]}",
        "{\"version\":1,\"through\":{},\"owed\":[{\"type\":\"cpu\",\"gaps\":[[1,2,0,1]]}]}",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GBytes) text = g_bytes_new_static(texts[i], strlen(texts[i]));

        assert_null(push_progress_decode(text, NULL));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#define IN_SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
        IN_SCENE(a_refused_service_loses_only_its_own_oldest),
        IN_SCENE(small_refused_services_do_not_crowd_out_a_large_one),
        IN_SCENE(what_did_not_fit_comes_from_history),
        IN_SCENE(a_restart_goes_on_where_each_service_was),
        IN_SCENE(a_window_larger_than_the_backlog_gets_through_across_a_restart),
        IN_SCENE(a_fresh_window_waits_for_one_old_one),
        IN_SCENE(a_request_that_always_fails_lets_the_next_go_first),
        IN_SCENE(what_is_an_hour_old_is_dropped_from_memory_and_from_the_gaps),
        cmocka_unit_test(a_damaged_progress_is_refused),
    };

    return cmocka_run_group_tests_name("push_backlog", tests, NULL, NULL);
}
