// The walk and the names, over the recordings of test/fuzz/images/scene.rb.
#include <unistd.h>

#include "base/clock.h"
#include "process/shared_pages.h"
#include "process/tasks.h"
#include "ruby/class_cache.h"
#include "ruby/endpoint.h"
#include "ruby/name_parts.h"
#include "ruby/reader.h"
#include "ruby/stack.h"
#include "test/fuzz/image.h"
#include "unit.h"

enum {
    MAIN_THREAD,
    WORKER_THREAD,
    DEEP_THREAD,
    THREADS
};

static const char *const versions[] = {"2.7", "3.1", "3.2", "3.3", "3.4", "4.0"};

static struct {
    struct image *image;
    struct ruby ruby;
    struct raw_sample *samples[THREADS];
    struct ruby_stack *stack;
    struct code_caches *caches;
} scene;

static int64_t now_ns;
static bool pages_are_shared;

// These take the places of base/clock.c and process/shared_pages.c.
int64_t clock_now_ns(void)
{
    return now_ns += 1000;
}

bool shared_pages_include(pid_t one G_GNUC_UNUSED, pid_t other G_GNUC_UNUSED,
                          uint64_t address G_GNUC_UNUSED)
{
    return pages_are_shared;
}

bool __wrap_task_read(pid_t pid, pid_t tid, struct task *task);

// Attaching looks for the recorded main thread in /proc.
bool __wrap_task_read(pid_t pid G_GNUC_UNUSED, pid_t tid G_GNUC_UNUSED, struct task *task)
{
    *task = (struct task){.state = 'S'};
    return true;
}

static struct raw_sample *walk(uint64_t address)
{
    struct ruby_reader *reader = ruby_reader_new();
    struct ruby_thread thread;

    assert_true(ruby_thread_read(&scene.ruby, address, &thread));

    const struct raw_sample *sample = ruby_reader_copy(reader, &scene.ruby, thread.context, false);
    ruby_reader_identify(reader, &scene.ruby);

    struct raw_sample *copy = g_memdup2(sample, sizeof(*sample));
    ruby_reader_free(reader);
    return copy;
}

static int set_up(void **state)
{
    g_autofree char *path = g_strdup_printf("test/fuzz/images/%s.gz", (const char *)*state);
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    image_use(scene.image = image_load(path));
    scene.image->reads = g_array_new(FALSE, FALSE, sizeof(struct image_read));
    scene.ruby =
        (struct ruby){{.pid = getpid()}, ruby_vm_attach(getpid(), &scene.image->ruby, NULL)};
    assert_non_null(scene.ruby.vm);
    assert_true(ruby_list_ractors(&scene.ruby, ractors));
    assert_int_equal(ractors->len, 1);
    assert_true(
        ruby_list_threads(&scene.ruby, &g_array_index(ractors, struct ruby_ractor, 0), threads));
    assert_int_equal(threads->len, THREADS);
    for (int i = 0; i < THREADS; i++)
        scene.samples[i] = walk(g_array_index(threads, uint64_t, i));
    scene.stack = ruby_stack_new();
    scene.caches = code_caches_new(CODE_CACHES_DEFAULT_BYTES);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    code_caches_free(scene.caches);
    ruby_stack_free(scene.stack);
    for (int i = 0; i < THREADS; i++)
        g_free(scene.samples[i]);
    ruby_vm_unref(scene.ruby.vm);
    g_array_unref(scene.image->reads);
    image_free(scene.image);
    return 0;
}

// Returns how many reads it took.
static guint name(struct code_cache *cache, int thread)
{
    g_array_set_size(scene.image->reads, 0);
    ruby_stack_name(scene.stack, cache, scene.samples[thread], false);
    return scene.image->reads->len;
}

// Naming it again asks once whether the anonymous class has gained a name.
static void warm_up(struct code_cache *cache)
{
    name(cache, WORKER_THREAD);
    name(cache, WORKER_THREAD);
}

// From the leaf, a line for each run of equal frames.
static void assert_stack(const char *expected)
{
    const struct ruby_stack *stack = scene.stack;
    g_autoptr(GString) text = g_string_new(NULL);

    for (uint32_t i = 0, run; i < stack->depth; i += run) {
        const struct frame *frame = stack->frames[i];

        for (run = 1; i + run < stack->depth && stack->frames[i + run] == frame;)
            run++;
        g_string_append(text, frame->function->name);
        if (frame_line(frame) != FRAME_NO_LINE)
            g_string_append_printf(text, " %s:%d", frame->function->file, frame->line);
        if (run > 1)
            g_string_append_printf(text, " x%u", run);
        g_string_append_c(text, '\n');
    }
    assert_string_equal(text->str, expected);
}

static void assert_worker_stack(const char *version)
{
    // An eval says where it is since 3.3.
    g_autofree char *expected =
        g_strdup_printf("Thread::Mutex#lock\n"
                        "block in Shop::Orders.lock (eval%s):1\n"
                        "Shop::Orders.lock scene.rb:23\n"
                        "call scene.rb:22\n"
                        "Shop::Orders#defined_by_block scene.rb:22\n"
                        "Shop::Orders#original scene.rb:18\n"
                        "block (2 levels) in Shop::Orders#show scene.rb:12\n"
                        "Array#map\n"
                        "block in Shop::Orders#show scene.rb:12\n"
                        "Array#each\n"
                        "Shop::Orders#show scene.rb:12\n"
                        "Metal#dispatch lib/action_controller/metal.rb:1\n"
                        "block in <main> scene.rb:31\n",
                        strcmp(version, "3.3") >= 0 ? " at scene.rb:23" : "");

    assert_stack(expected);
    assert_int_equal(scene.stack->flaws, 0);
}

static void the_main_thread_is_named(void **state G_GNUC_UNUSED)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);

    name(cache, MAIN_THREAD);
    assert_stack("Kernel#sleep\n<main> scene.rb:37\n");
    code_cache_free(cache);
}

static void each_kind_of_frame_is_named(void **state)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);
    struct endpoint_cache *endpoints = endpoint_cache_new();
    g_autofree char *endpoint = endpoint_name(endpoints, &scene.ruby, scene.samples[WORKER_THREAD]);

    assert_string_equal(endpoint, "Shop::Orders#show");
    assert_true(name(cache, WORKER_THREAD) > 0);
    assert_worker_stack(*state);
    warm_up(cache);
    assert_int_equal(name(cache, WORKER_THREAD), 0);
    assert_worker_stack(*state);
    endpoint_cache_free(endpoints);
    code_cache_free(cache);
}

static void a_deep_stack_keeps_both_ends(void **state)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);
    g_autofree char *expected =
        g_strdup_printf("Kernel#sleep\n"
                        "Shop.descend scene.rb:26 x767\n"
                        "(truncated)\n"
                        "Shop.descend scene.rb:26 x254\n"
                        "Shop.café (eval%s):1\n"
                        "block in <main> scene.rb:32\n",
                        strcmp(*state, "3.3") >= 0 ? " at scene.rb:27" : "");

    name(cache, DEEP_THREAD);
    assert_stack(expected);
    assert_int_equal(scene.stack->flaws, FLAW_TRUNCATED);
    code_cache_free(cache);
}

static void other_code_at_a_frames_addresses_lends_it_no_name(void **state G_GNUC_UNUSED)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);

    scene.samples[MAIN_THREAD]->frames[0].identity ^= 1;
    name(cache, MAIN_THREAD);
    assert_stack("(unknown)\n<main> scene.rb:37\n");
    assert_int_equal(scene.stack->flaws, FLAW_CODE_GONE);
    code_cache_free(cache);
}

static void names_past_the_budget_have_that_reason(void **state G_GNUC_UNUSED)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);
    struct read_budget budget = {0};

    scene.ruby.memory.account = read_account_new(&budget);
    read_account_charge(scene.ruby.memory.account, NS_PER_SECOND, now_ns);
    assert_int_equal(name(cache, MAIN_THREAD), 0);
    assert_stack("(unknown) x2\n");
    assert_int_equal(scene.stack->flaws, FLAW_OVER_BUDGET);
    now_ns += 2 * NS_PER_SECOND;
    name(cache, MAIN_THREAD);
    assert_stack("Kernel#sleep\n<main> scene.rb:37\n");
    code_cache_free(cache);
    read_account_unref(scene.ruby.memory.account);
}

static void a_major_collection_drops_the_parts_of_names(void **state G_GNUC_UNUSED)
{
    const uint64_t minor_count = scene.ruby.vm->walk.gc_counts;
    struct name_parts parts = {0};

    name_parts_check(&parts, &scene.ruby);
    name_parts_add(&parts, 0x1000, 50, "Shop.");
    assert_int_equal(name_parts_check(&parts, &scene.ruby), PARTS_AT_REST);
    ++*image_word(minor_count);
    assert_int_equal(name_parts_check(&parts, &scene.ruby), PARTS_HOLD);
    assert_string_equal(name_parts_find(&parts, 0x1000, 50), "Shop.");
    assert_null(name_parts_find(&parts, 0x1000, 51));
    ++*image_word(minor_count + sizeof(uint64_t));
    assert_int_equal(name_parts_check(&parts, &scene.ruby), PARTS_STALE);
    assert_null(name_parts_find(&parts, 0x1000, 50));
}

// What one process's names for that thread take.
static size_t bytes_of(int thread)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);

    name(cache, thread);

    const size_t bytes = code_caches_bytes(scene.caches);
    code_cache_free(cache);
    assert_int_equal(code_caches_bytes(scene.caches), 0);
    return bytes;
}

// Each fork holds less than the neighbour does, but together they hold more.
static void the_largest_family_gives_way_at_the_limit(void **state)
{
    const size_t limit = 3 * bytes_of(WORKER_THREAD);
    const size_t of_fork = bytes_of(MAIN_THREAD);
    struct code_caches *caches = code_caches_new(limit);
    struct code_cache *neighbour = code_cache_new(caches, &scene.ruby);
    struct code_cache *forks[100];
    struct read_budget budget = {0};
    struct ruby family = scene.ruby;

    assert_true(G_N_ELEMENTS(forks) * of_fork > 2 * limit);
    family.memory.account = read_account_new(&budget);
    warm_up(neighbour);
    for (size_t i = 0; i < G_N_ELEMENTS(forks); i++) {
        name(forks[i] = code_cache_new(caches, &family), MAIN_THREAD);
        assert_stack("Kernel#sleep\n<main> scene.rb:37\n");
        assert_in_range(code_caches_bytes(caches), of_fork, limit + of_fork);
    }
    assert_int_equal(name(neighbour, WORKER_THREAD), 0);
    assert_worker_stack(*state);
    assert_true(name(forks[0], MAIN_THREAD) > 0);
    assert_stack("Kernel#sleep\n<main> scene.rb:37\n");

    for (size_t i = 0; i < G_N_ELEMENTS(forks); i++)
        code_cache_free(forks[i]);
    code_cache_free(neighbour);
    assert_int_equal(code_caches_bytes(caches), 0);
    code_caches_free(caches);
    read_account_unref(family.memory.account);
}

static void a_cache_drops_unused_names_only_while_it_grows(void **state)
{
    struct code_cache *cache = code_cache_new(scene.caches, &scene.ruby);

    name(cache, MAIN_THREAD);
    now_ns += 3600 * NS_PER_SECOND;
    warm_up(cache);
    now_ns += 3600 * NS_PER_SECOND;
    assert_int_equal(name(cache, WORKER_THREAD), 0);
    assert_worker_stack(*state);
    assert_true(name(cache, MAIN_THREAD) > 0);
    assert_stack("Kernel#sleep\n<main> scene.rb:37\n");

    for (int i = 0; i < 3; i++) {
        now_ns += 3600 * NS_PER_SECOND;
        assert_int_equal(name(cache, WORKER_THREAD), 0);
    }
    assert_int_equal(name(cache, MAIN_THREAD), 0);
    code_cache_free(cache);
}

// What a new fork's names add to its parent's.
static size_t bytes_of_fork(struct code_cache *parent, const char *version)
{
    const size_t before = code_caches_bytes(scene.caches);
    struct code_cache *child = code_cache_new(scene.caches, &scene.ruby);

    code_cache_set_parent(child, parent);
    name(child, WORKER_THREAD);
    assert_worker_stack(version);

    const size_t bytes = code_caches_bytes(scene.caches) - before;
    code_cache_free(child);
    return bytes;
}

static void a_fork_borrows_names_only_with_a_shared_page(void **state)
{
    const size_t alone = bytes_of(WORKER_THREAD);
    struct code_cache *parent = code_cache_new(scene.caches, &scene.ruby);

    name(parent, WORKER_THREAD);
    pages_are_shared = false;
    assert_int_equal(bytes_of_fork(parent, *state), alone);
    pages_are_shared = true;
    assert_in_range(bytes_of_fork(parent, *state), 1, alone - 1);
    code_cache_free(parent);
}

static guint reads_for_nameless(struct class_cache *classes, uint64_t klass, uint64_t key)
{
    g_array_set_size(scene.image->reads, 0);
    assert_null(class_cache_prefix(classes, &scene.ruby, klass, key));
    return scene.image->reads->len;
}

static void a_class_with_no_readable_name_is_left_alone_for_a_while(void **state G_GNUC_UNUSED)
{
    struct class_cache *classes = class_cache_new();
    const uint64_t no_class = scene.samples[MAIN_THREAD]->frames[0].entry;

    assert_true(reads_for_nameless(classes, no_class, 1) > 0);
    assert_int_equal(reads_for_nameless(classes, no_class, 1), 0);
    now_ns += NS_PER_SECOND;
    assert_true(reads_for_nameless(classes, no_class, 1) > 0);
    assert_true(reads_for_nameless(classes, no_class, 2) > 0);
    class_cache_free(classes);
}

#define TEST(test) cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, version)

static int run_on(void *version)
{
    const struct CMUnitTest tests[] = {
        TEST(the_main_thread_is_named),
        TEST(each_kind_of_frame_is_named),
        TEST(a_deep_stack_keeps_both_ends),
        TEST(other_code_at_a_frames_addresses_lends_it_no_name),
        TEST(names_past_the_budget_have_that_reason),
        TEST(a_major_collection_drops_the_parts_of_names),
        TEST(the_largest_family_gives_way_at_the_limit),
        TEST(a_cache_drops_unused_names_only_while_it_grows),
        TEST(a_fork_borrows_names_only_with_a_shared_page),
        TEST(a_class_with_no_readable_name_is_left_alone_for_a_while),
    };

    print_message("Ruby %s\n", (const char *)version);
    return cmocka_run_group_tests_name(version, tests, NULL, NULL);
}

int main(void)
{
    int failed = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
        failed += run_on((void *)versions[i]);
    return failed;
}
