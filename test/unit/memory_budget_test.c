#include <stdatomic.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/memory_budget.h"
#include "unit.h"

#define MIB (INT64_C(1) << 20)
// Claims may take 224 MiB of this, less the few that the program has resident, and 240 MiB with
// half of the reserve.
#define LIMIT (256 * MIB)

struct spares {
    struct memory_claim claims[3];
    atomic_uint left;
    GThread *_Atomic reclaimed_by;
};

static bool drop_spare(void *data)
{
    struct spares *spares = data;

    if (spares->left == 0)
        return false;
    memory_claim_clear(&spares->claims[spares->left - 1]);
    spares->reclaimed_by = g_thread_self();
    spares->left--;
    return true;
}

// 60 MiB each.
static int offer_spares(void **state)
{
    struct spares *spares = *state = g_new0(struct spares, 1);

    for (; spares->left < G_N_ELEMENTS(spares->claims); spares->left++)
        memory_claim_force(&spares->claims[spares->left], 60 * MIB);
    memory_budget_set_reclaimer(drop_spare, spares);
    return 0;
}

static int withdraw_spares(void **state)
{
    memory_budget_set_reclaimer(NULL, NULL);
    while (drop_spare(*state))
        continue;
    g_free(*state);
    return memory_budget_claimed() != 0;
}

static void only_work_under_way_may_use_the_reserve(G_GNUC_UNUSED void **state)
{
    g_auto(memory_claim_t) first = {0};
    g_auto(memory_claim_t) second = {0};
    g_autoptr(GError) error = NULL;

    assert_true(memory_claim_resize(&first, 200 * MIB, NULL));
    assert_false(memory_claim_resize(&second, 25 * MIB, &error));
    assert_true(g_error_matches(error, RBLOUPE_ERROR, ERROR_NO_ROOM));
    assert_contains(error->message, "(256 MiB): it needs 25 MiB or more; ask again");
    assert_int_equal(memory_budget_claimed(), 200 * MIB);

    assert_true(memory_claim_stretch(&second, 0, 25 * MIB, NULL));
    assert_false(memory_claim_stretch(&second, 0, 41 * MIB, NULL));
    memory_claim_force(&second, LIMIT);
    assert_true(memory_claim_resize(&first, 100 * MIB, NULL));
    assert_int_equal(memory_budget_claimed(), LIMIT + 100 * MIB);
}

static void no_more_is_reclaimed_than_helps(void **state)
{
    const struct spares *spares = *state;
    g_auto(memory_claim_t) claim = {0};
    g_autoptr(GError) error = NULL;

    assert_false(memory_claim_resize(&claim, 225 * MIB, &error));
    assert_contains(error->message, "raise the limit");
    assert_int_equal(spares->left, 3);
    assert_true(memory_claim_resize(&claim, 80 * MIB, NULL));
    assert_int_equal(spares->left, 2);
}

static void room_for_a_forced_claim_is_made_on_another_thread(void **state)
{
    const struct spares *spares = *state;
    g_auto(memory_claim_t) claim = {0};

    memory_claim_force(&claim, 140 * MIB);
    assert_eventually(spares->left == 1);
    assert_ptr_not_equal(spares->reclaimed_by, g_thread_self());
}

static void memory_that_nobody_claimed_counts(G_GNUC_UNUSED void **state)
{
#ifdef __SANITIZE_ADDRESS__
    skip(); // nothing is measured then
#endif
    g_auto(memory_claim_t) first = {0};
    g_auto(memory_claim_t) second = {0};
    void *cache = mmap(NULL, 100 * MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    // The first claim is not in use yet, and so must not be taken to explain the cache.
    assert_true(memory_claim_resize(&first, 100 * MIB, NULL));
    assert_false(memory_claim_resize(&second, 50 * MIB, NULL));
    assert_int_equal(munmap(cache, 100 * MIB), 0);
    memory_claim_clear(&first);
    assert_true(memory_claim_resize(&second, 200 * MIB, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(room_for_a_forced_claim_is_made_on_another_thread,
                                        offer_spares, withdraw_spares),
        cmocka_unit_test_setup_teardown(no_more_is_reclaimed_than_helps, offer_spares,
                                        withdraw_spares),
        cmocka_unit_test(only_work_under_way_may_use_the_reserve),
        cmocka_unit_test(memory_that_nobody_claimed_counts),
    };

    memory_budget_set(LIMIT);
    return cmocka_run_group_tests_name("memory_budget", tests, NULL, NULL);
}
