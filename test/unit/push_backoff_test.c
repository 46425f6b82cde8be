// Services push a window every ten seconds to a made-up server, on a made-up clock.
#include "base/clock.h"
#include "push/backoff.h"
#include "unit.h"

#define MAX_SERVICES 200
#define TICK_NS      (100 * NS_PER_MS)
#define WINDOW_NS    (10 * NS_PER_SECOND)
#define MINUTE_NS    (60 * NS_PER_SECOND)

struct service {
    char name[16];
    struct stream_backoff backoff;
    bool is_refused;
    int waiting;
    int attempts;
};

struct world {
    struct server_backoff server;
    struct service services[MAX_SERVICES];
    int count;
    int64_t now_ns;
    bool is_down;
    int64_t retry_after_ns;
    int attempts;
};

static struct world *world_new(int count)
{
    struct world *world = g_new0(struct world, 1);

    world->count = count;
    world->now_ns = WINDOW_NS;
    for (int i = 0; i < count; i++)
        g_snprintf(world->services[i].name, sizeof(world->services[i].name), "app-%d", i);
    return world;
}

static struct service *choose(struct world *world)
{
    struct service *chosen = NULL;

    for (struct service *each = world->services; each < world->services + world->count; each++) {
        if (each->waiting && backoff_ready_ns(&world->server, &each->backoff) <= world->now_ns &&
            (!chosen || backoff_goes_before(&world->server, &each->backoff, &chosen->backoff)))
            chosen = each;
    }
    return chosen;
}

static void send_one(struct world *world, struct service *service)
{
    const bool fails = world->is_down || service->is_refused;
    const struct push_result failure = {DELIVERY_LATER, .wait_ns = world->retry_after_ns};
    // Each takes a nanosecond, so that they have an order.
    const int64_t time_ns = world->now_ns - TICK_NS + world->attempts++;

    backoff_note(&world->server, &service->backoff,
                 &(struct push_attempt){service->name, 1000, time_ns, world->now_ns,
                                        fails ? failure : (struct push_result){0}});
    service->attempts++;
    service->waiting -= !fails;
}

static void run(struct world *world, int64_t length_ns)
{
    for (const int64_t end_ns = world->now_ns + length_ns; world->now_ns < end_ns;
         world->now_ns += TICK_NS) {
        for (int i = 0; i < world->count && world->now_ns % WINDOW_NS == 0; i++)
            world->services[i].waiting++;
        for (struct service *next; (next = choose(world));)
            send_one(world, next);
    }
}

static void a_refused_service_delays_no_other(G_GNUC_UNUSED void **state)
{
    g_autofree struct world *world = world_new(3);

    world->services[0].is_refused = true;
    world->retry_after_ns = MINUTE_NS;
    for (int window = 0; window < 60; window++) {
        run(world, TICK_NS);
        assert_int_equal(world->services[1].waiting + world->services[2].waiting, 0);
        run(world, WINDOW_NS - TICK_NS);
    }
    assert_int_equal(world->services[0].attempts, 10);
}

// Until each has been tried, they cannot be told from a server that is down.
static void many_refused_services_delay_another_only_once(G_GNUC_UNUSED void **state)
{
    g_autofree struct world *world = world_new(51);

    for (int i = 0; i < 50; i++)
        world->services[i].is_refused = true;
    run(world, MINUTE_NS);
    for (int window = 0; window < 60; window++) {
        run(world, TICK_NS);
        assert_int_equal(world->services[50].waiting, 0);
        run(world, WINDOW_NS - TICK_NS);
    }
    for (int i = 0; i < 50; i++)
        assert_true(world->services[i].attempts > 1);
}

static void a_server_that_is_down_is_spared(G_GNUC_UNUSED void **state)
{
    g_autofree struct world *world = world_new(MAX_SERVICES);

    world->is_down = true;
    run(world, WINDOW_NS);
    assert_in_range(world->attempts, 3, 20);
    run(world, 5 * MINUTE_NS);
    world->attempts = 0;
    run(world, 10 * MINUTE_NS);
    assert_in_range(world->attempts, 19, 41); // one in 15 to 30 seconds

    world->is_down = false;
    run(world, 4 * WINDOW_NS);
    for (int i = 0; i < MAX_SERVICES; i++)
        assert_int_equal(world->services[i].waiting, 0);
}

static void a_wait_that_several_services_are_asked_for_holds_for_all(G_GNUC_UNUSED void **state)
{
    g_autofree struct world *world = world_new(MAX_SERVICES);

    world->is_down = true;
    world->retry_after_ns = MINUTE_NS;
    run(world, MINUTE_NS);
    assert_int_equal(world->attempts, PUSH_SERVICES_TO_BLAME_SERVER);
}

static void refused_services_do_not_hide_the_end_of_an_outage(G_GNUC_UNUSED void **state)
{
    for (int minutes = 5; minutes < 15; minutes++) {
        g_autofree struct world *world = world_new(51);

        for (int i = 0; i < 50; i++)
            world->services[i].is_refused = true;
        run(world, 2 * MINUTE_NS);
        world->is_down = true;
        run(world, minutes * MINUTE_NS);
        world->is_down = false;
        run(world, MINUTE_NS + WINDOW_NS);
        assert_int_equal(world->services[50].waiting, 0);
    }
}

static void only_a_429_brings_the_default_rate_limit_into_force(G_GNUC_UNUSED void **state)
{
    struct server_backoff server = {0};
    struct stream_backoff stream = {0};
    const struct push_attempt taken = {"a", 2000000, 1, 1, {0}};

    backoff_note(&server, &stream, &taken);
    assert_int_equal(backoff_ready_ns(&server, &stream), 1);
    backoff_note(&server, &stream,
                 &(struct push_attempt){"a", 1, 1, 1, {DELIVERY_LATER, .is_over_limit = true}});
    backoff_note(&server, &stream, &taken);
    assert_int_equal(backoff_ready_ns(&server, &stream), 1 + NS_PER_SECOND / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_service_delays_no_other),
        cmocka_unit_test(many_refused_services_delay_another_only_once),
        cmocka_unit_test(a_server_that_is_down_is_spared),
        cmocka_unit_test(a_wait_that_several_services_are_asked_for_holds_for_all),
        cmocka_unit_test(refused_services_do_not_hide_the_end_of_an_outage),
        cmocka_unit_test(only_a_429_brings_the_default_rate_limit_into_force),
    };

    return cmocka_run_group_tests_name("push_backoff", tests, NULL, NULL);
}
