// When the unwinder asks for a library's files, with made-up times and a worker that never answers.
#include "native/unwinder.h"

#include <unistd.h>

#include "base/clock.h"
#include "native/library_files.h"
#include "unit.h"

static struct {
    struct native_unwinder *unwinder;
    struct code_map code_map;
    struct read_budget budget;
    struct memory memory;
} scene;

static int64_t now_ns;
static int fetches;

// These take the places of base/clock.c and native/library_files.c.
int64_t clock_now_ns(void)
{
    return now_ns;
}

bool library_files_fetch(struct library_files *files G_GNUC_UNUSED, pid_t pid G_GNUC_UNUSED,
                         const struct mapping *mapping G_GNUC_UNUSED)
{
    fetches++;
    return false;
}

void library_files_clear(struct library_files *files G_GNUC_UNUSED)
{
}

static int set_up(void **state G_GNUC_UNUSED)
{
    scene.unwinder = native_unwinder_new(symbols_new(), (struct cancel){0});
    scene.code_map = (struct code_map){
        .mappings = maps_parse("1000-2000 r-xp 00000000 00:2a 7 /mount/extension.so\n"),
        .is_current = true};
    scene.memory = (struct memory){.pid = getpid(), .account = read_account_new(&scene.budget)};
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    read_account_unref(scene.memory.account);
    code_map_clear(&scene.code_map);
    native_unwinder_free(scene.unwinder);
    return 0;
}

static int fetches_for_sample(const struct memory *memory)
{
    static const struct raw_native native;
    const struct frame *frames[NATIVE_MAX_FRAMES];

    fetches = 0;
    native_unwind(scene.unwinder, &(struct native_process){memory, &scene.code_map}, &native,
                  &(struct native_bounds){.leaf_method = 0x1800}, frames);
    return fetches;
}

static void a_library_that_fails_is_left_alone_for_ever_longer(void **state G_GNUC_UNUSED)
{
    const int64_t rests_s[] = {2, 4, 8, 16, 32, 64, 64};

    assert_int_equal(fetches_for_sample(&scene.memory), 1);
    for (size_t i = 0; i < G_N_ELEMENTS(rests_s); i++) {
        now_ns += rests_s[i] * NS_PER_SECOND - 1;
        assert_int_equal(fetches_for_sample(&scene.memory), 0);
        now_ns++;
        assert_int_equal(fetches_for_sample(&scene.memory), 1);
    }
}

static void a_failure_holds_for_a_family_and_for_no_other(void **state G_GNUC_UNUSED)
{
    const struct memory sibling = {.pid = getppid(), .account = scene.memory.account};
    const struct memory other = {.pid = getpid(), .account = read_account_new(&scene.budget)};

    assert_int_equal(fetches_for_sample(&scene.memory), 1);
    assert_int_equal(fetches_for_sample(&sibling), 0);
    assert_int_equal(fetches_for_sample(&other), 1);
    read_account_unref(other.account);
}

static void a_fork_that_has_exited_costs_its_family_nothing(void **state G_GNUC_UNUSED)
{
    const struct memory gone = {.pid = INT_MAX, .account = scene.memory.account};

    assert_int_equal(fetches_for_sample(&gone), 1);
    assert_int_equal(fetches_for_sample(&scene.memory), 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_library_that_fails_is_left_alone_for_ever_longer),
        TEST(a_failure_holds_for_a_family_and_for_no_other),
        TEST(a_fork_that_has_exited_costs_its_family_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
