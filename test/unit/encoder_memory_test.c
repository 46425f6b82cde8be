// What every encoder owes a reply: the memory that it claimed, small chunks, and a prompt stop.
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory_budget.h"
#include "format/format.h"
#include "process/procfs.h"
#include "samples.h"
#include "unit.h"

struct shape {
    const char *name;
    uint32_t samples;
    uint32_t depth;
    uint32_t own_depth; // the rest is shared by all
    uint32_t functions;
    uint32_t lines; // of each
    uint32_t threads;
    bool has_timeline;
    bool is_comparison;
};

// Each has mostly one of the parts that a struct format_memory counts.
static const struct shape shapes[] = {
    {"nodes", 1350, 110, 100, 50, 1, 1, false, false},
    {"rows", 70000, 3, 3, 200, 1, 1, false, true},
    {"events", 270000, 1, 1, 2, 1, 1, true, false},
    {"frames", 350, 100, 100, 10, 1000000, 1, false, false},
    {"functions", 170, 100, 100, 1000000, 1, 1, false, true},
    {"label sets", 17000, 1, 1, 1, 1, 1000000, false, true},
};

struct client {
    size_t chunks_wanted;
    size_t chunks;
    size_t largest;
};

static const struct frame *random_frame(const struct shape *shape, GRand *random)
{
    const uint32_t id = g_rand_int(random) % shape->functions;
    g_autofree char *name = g_strdup_printf("Shop::Billing::Invoice#step_%u", id);
    g_autofree char *file = g_strdup_printf("/srv/shop/app/models/%u/billing/invoice.rb", id);
    const struct function *function = function_get(name, file, 1);
    const struct frame *frame =
        frame_get(function, 1 + (int32_t)(g_rand_int(random) % shape->lines));

    function_unref(function);
    return frame;
}

static struct profile *profile_of_shape(const struct shape *shape)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_unref);
    struct profile *profile = new_profile();

    if (shape->has_timeline)
        profile_keep_timeline(profile);
    for (uint32_t i = 0; i < shape->samples; i++) {
        g_autofree char *id = g_strdup_printf("%u", g_rand_int(random) % shape->threads);
        g_autoptr(const_labels) labels =
            labels_get((struct label[]){{"pid", id}, {"thread", id}}, 2);

        g_ptr_array_remove_range(frames, 0, MIN(frames->len, shape->own_depth));
        while (frames->len < shape->depth)
            g_ptr_array_insert(frames, 0, (void *)random_frame(shape, random));

        const struct sample sample = {
            .time_ns = g_rand_int(random),
            .count = 1,
            .weight = TEST_PERIOD,
            .labels = labels,
            .depth = shape->depth,
            .frames = (const struct frame *const *)frames->pdata,
        };
        (shape->is_comparison && i % 2 ? profile_add_base : profile_add)(profile, &sample);
    }
    return profile;
}

static bool take_chunk(GBytes *chunk, void *data, GError **error)
{
    struct client *client = data;

    client->largest = MAX(client->largest, g_bytes_get_size(chunk));
    if (++client->chunks < client->chunks_wanted)
        return true;
    g_set_error_literal(error, RBLOUPE_ERROR, ERROR_CANCELLED, "the client has left");
    return false;
}

static bool send_to(struct client *client, const struct format *format,
                    const struct profile *profile)
{
    g_auto(sink_t) sink = sink_to(take_chunk, client);

    format_write(
        format, profile, false,
        &(struct format_options){.view = {.by_thread = format->has_tables, .limit = VIEW_NO_LIMIT}},
        &sink);
    return sink_finish(&sink, NULL);
}

// Of the heap, which leaves out the code that is run for the first time.
static int64_t peak_bytes(void)
{
    return (procfs_status_number(getpid(), "VmHWM") - procfs_status_number(getpid(), "RssFile")) *
           1024;
}

static void reset_peak(void)
{
    FILE *file = fopen("/proc/self/clear_refs", "w");

    if (!file)
        skip();
    malloc_trim(0);
    assert_true(fputs("5", file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void check_format(const struct format *format, const struct shape *shape,
                         const struct profile *profile)
{
    struct client client = {.chunks_wanted = SIZE_MAX};

    reset_peak();

    const int64_t before = peak_bytes();
    assert_true(send_to(&client, format, profile));

    const int64_t taken = peak_bytes() - before;
    if (taken > format_memory(format, profile))
        fail_msg("%s took %" PRId64 " bytes for many %s, and had claimed %" PRId64, format->name,
                 taken, shape->name, format_memory(format, profile));
    assert_in_range(client.largest, 1, 2 * SINK_CHUNK_SIZE);
}

static void encoders_stay_within_their_claims(G_GNUC_UNUSED void **state)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); // its own memory would be measured too
#endif
    g_autofree char *list = format_list_names();
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);

    memory_budget_set(MEMORY_BUDGET_DEFAULT); // for the daemon's settings of the allocator
    for (size_t i = 0; i < G_N_ELEMENTS(shapes); i++) {
        g_autoptr(profile_t) profile = profile_of_shape(&shapes[i]);

        for (char **name = names; *name; name++)
            check_format(format_find(*name, NULL), &shapes[i], profile);
    }
}

static void a_client_that_has_left_is_sent_nothing_more(G_GNUC_UNUSED void **state)
{
    g_autofree char *list = format_list_names();
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);
    g_autoptr(profile_t) profile =
        profile_of_shape(&(struct shape){"some of each", 4000, 5, 5, 20000, 5, 2000, true, false});

    for (char **name = names; *name; name++) {
        struct client client = {.chunks_wanted = 2};

        assert_false(send_to(&client, format_find(*name, NULL), profile));
        assert_int_equal(client.chunks, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encoders_stay_within_their_claims),
        cmocka_unit_test(a_client_that_has_left_is_sent_nothing_more),
    };

    return cmocka_run_group_tests_name("encoder_memory", tests, NULL, NULL);
}
