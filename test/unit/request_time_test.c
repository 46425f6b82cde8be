// A request's timeline and waits, from made-up events.
#include "sampler/requests/open_request.h"
#include "unit.h"

#define MS     NS_PER_MS
#define PERIOD (10 * NS_PER_MS)
#define START  NS_PER_SECOND

struct scene {
    struct open_request *request;
    struct gvl_holders *holders;
};

static struct scene begin(void)
{
    g_autoptr(const_labels) labels = labels_get(&(struct label){"endpoint", "rack"}, 1);

    return (struct scene){
        open_request_new(&(struct request_event){.time_ns = START}, 0, labels, PERIOD),
        gvl_holders_new()};
}

static void tell(const struct scene *scene, int64_t at_ns, struct request_event event)
{
    event.time_ns = START + at_ns;
    event.sees_calls = true;
    open_request_follow(scene->request, &event, NULL, scene->holders);
}

static struct slow_request *end(const struct scene *scene, int64_t at_ns)
{
    open_request_advance(scene->request, START + at_ns, scene->holders);
    timeline_settle(scene->request->timeline, &(struct stack_namer){0});

    struct slow_request *slow = open_request_describe(scene->request, false);
    open_request_free(scene->request);
    gvl_holders_free(scene->holders);
    return slow;
}

static int64_t time_with(const struct slow_request *slow, const char *key, const char *value)
{
    int64_t sum = 0;

    for (size_t i = 0; i < profile_row_count(slow->profile); i++) {
        const struct profile_row *row = profile_row(slow->profile, i);
        sum += g_strcmp0(labels_find(row->labels, key), value) == 0 ? row->weight : 0;
    }
    return sum;
}

static const struct raw_peer database = {RAW_PEER_IPV4, 5432, .bytes = {10, 0, 0, 5}};

static void an_answer_in_parts_is_one_wait(void **state G_GNUC_UNUSED)
{
    const struct scene scene = begin();

    tell(&scene, MS, (struct request_event){.kind = REQUEST_EXCHANGE, .peer = database});
    for (int64_t part = 1; part <= 3; part++) {
        tell(&scene, part * 100 * MS,
             (struct request_event){.kind = REQUEST_PAUSE, .peer = database});
        tell(&scene, part * 100 * MS + 50 * MS, (struct request_event){.kind = REQUEST_RESUME});
    }

    g_autoptr(slow_request_t) slow = end(&scene, 400 * MS);
    const struct request_wait *wait = &g_array_index(slow->waits, struct request_wait, 0);
    assert_int_equal(slow->waits->len, 1);
    assert_string_equal(wait->peer, "10.0.0.5:5432");
    assert_int_equal(wait->count, 1);
    assert_int_equal(wait->time_ns, 150 * MS);
}

static void a_wait_for_the_gvl_is_shared_among_its_holders(void **state G_GNUC_UNUSED)
{
    const struct scene scene = begin();

    gvl_holders_name(scene.holders, 1, "brief");
    gvl_holders_name(scene.holders, 2, "hog");
    tell(&scene, 0,
         (struct request_event){.kind = REQUEST_PAUSE, .pause = PAUSE_FOR_GVL, .wait.holder = 1});
    for (int64_t at = 4; at < 100; at += 4)
        gvl_holders_note(scene.holders, at <= 8 ? 1 : 2, START + at * MS);

    g_autoptr(slow_request_t) slow = end(&scene, 100 * MS);
    assert_int_equal(time_with(slow, "gvl_holder", "brief"), 8 * MS);
    assert_int_equal(time_with(slow, "gvl_holder", "hog"), 92 * MS);
    assert_int_equal(slow->waits->len, 0);
}

static void a_long_job_stays_bounded_and_exact(void **state G_GNUC_UNUSED)
{
    const struct scene scene = begin();
    const int64_t turns = 20 * MAX_SLICES;

    for (int64_t turn = 0; turn < turns; turn++) {
        tell(&scene, (4 * turn + 1) * MS,
             (struct request_event){.kind = REQUEST_PAUSE, .peer = database});
        tell(&scene, (4 * turn + 4) * MS, (struct request_event){.kind = REQUEST_RESUME});
        if (timeline_is_full(scene.request->timeline))
            timeline_settle(scene.request->timeline, &(struct stack_namer){0});
    }

    g_autoptr(slow_request_t) slow = end(&scene, 4 * turns * MS);
    assert_in_range(profile_timeline(slow->profile)->len, 2, MAX_SLICES);
    assert_int_equal(profile_total_weight(slow->profile), slow->duration_ns);
    assert_int_equal(time_with(slow, "state", "running"), turns * MS);
    assert_int_equal(time_with(slow, "peer", "10.0.0.5:5432"), 3 * turns * MS);
}

// Adds ever deeper stacks until one is refused.
static GPtrArray *fill(struct stack_pool *pool, uint64_t family, const char *marker)
{
    enum {
        DEEPEST = 4096
    };
    const struct frame *frame = frame_get_marker(marker);
    const struct frame *frames[DEEPEST];
    GPtrArray *stacks = g_ptr_array_new();
    struct sample sample = {.frames = frames};

    for (struct pooled_stack *stack; sample.depth < DEEPEST; g_ptr_array_add(stacks, stack)) {
        frames[sample.depth++] = frame;
        if (!(stack = stack_pool_get(pool, family, &sample)))
            break;
    }
    assert_true(sample.depth < DEEPEST);
    frame_unref(frame);
    return stacks;
}

// Returns how many there were.
static guint release(GPtrArray *stacks)
{
    const guint count = stacks->len;

    for (guint i = 0; i < count; i++)
        pooled_stack_unref(stacks->pdata[i]);
    g_ptr_array_unref(stacks);
    return count;
}

static void one_family_leaves_room_for_the_stacks_of_another(void **state G_GNUC_UNUSED)
{
    struct stack_pool *pool = stack_pool_new(16 << 20);
    GPtrArray *first = fill(pool, 1, FRAME_UNKNOWN);
    const guint second = release(fill(pool, 2, FRAME_NOT_OBSERVED));
    const guint alone = release(first);

    assert_true(second > alone / 3);
    assert_int_equal(release(fill(pool, 1, FRAME_UNKNOWN)), alone);
    stack_pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_answer_in_parts_is_one_wait),
        cmocka_unit_test(a_wait_for_the_gvl_is_shared_among_its_holders),
        cmocka_unit_test(a_long_job_stays_bounded_and_exact),
        cmocka_unit_test(one_family_leaves_room_for_the_stacks_of_another),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
