#include "sampler/known_callers.h"

#include "base/clock.h"
#include "unit.h"

#define KEY    UINT64_C(0x1234567800000001)
#define MINUTE (60 * NS_PER_SECOND)

static struct callers_set listed[CALLERS_SETS];

static bool is_listed(uint64_t key)
{
    for (uint32_t way = 0; way < CALLERS_WAYS; way++) {
        if (listed[CALLERS_SET_OF(key)].keys[way] == key)
            return true;
    }
    return false;
}

static void a_key_outlasts_the_samples_that_may_have_it(G_GNUC_UNUSED void **state)
{
    const struct frame *frame = frame_get_marker("caller");
    const struct sample callers = {.depth = 1, .frames = &frame};
    struct known_callers *known = known_callers_new(listed);
    int64_t now_ns = MINUTE;

    known_callers_offer(known, KEY, 1, &callers);
    assert_false(is_listed(KEY));
    known_callers_offer(known, KEY, 1, &callers);
    assert_true(is_listed(KEY));
    for (; is_listed(KEY) && now_ns < 10 * MINUTE; now_ns += MINUTE)
        known_callers_age(known, now_ns, now_ns);
    assert_false(is_listed(KEY));

    // The daemon was stopped for an hour, with samples from before the key was taken off the list.
    known_callers_age(known, now_ns - MINUTE, now_ns + 60 * MINUTE);
    assert_ptr_equal(known_callers_find(known, KEY)->frames[0], frame);
    known_callers_age(known, now_ns + 60 * MINUTE, now_ns + 60 * MINUTE);
    assert_null(known_callers_find(known, KEY));
    frame_unref(frame);
    assert_int_equal(frames_in_use(), 0);
    known_callers_free(known);
}

static void keys_in_use_are_not_pushed_out(G_GNUC_UNUSED void **state)
{
    const struct frame *frame = frame_get_marker("caller");
    struct known_callers *known = known_callers_new(listed);

    for (uint64_t turn = 0; turn < UINT64_C(2) * (CALLERS_WAYS + 1); turn++)
        known_callers_offer(known, KEY + turn / 2 * 2, 1,
                            &(struct sample){.depth = 1, .frames = &frame});
    assert_true(is_listed(KEY));
    assert_false(is_listed(KEY + UINT64_C(2) * CALLERS_WAYS));
    known_callers_free(known);
    frame_unref(frame);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_outlasts_the_samples_that_may_have_it),
        cmocka_unit_test(keys_in_use_are_not_pushed_out),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
