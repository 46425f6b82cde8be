// The input is the start of a history file, and also a directory's names, one a line.
#include "fuzz.h"
#include "store/digest.h"
#include "store/plan.h"

#define MAX_NAMES 64
#define NOW_MS    INT64_C(1767240000000)
#define HOUR_MS   INT64_C(3600000)

static void make_plans(const GArray *all)
{
    g_array_unref(plan_reading(all, PROFILE_CPU, 0, INT64_MAX, false));
    g_array_unref(plan_reading(all, PROFILE_CPU, NOW_MS - 3 * HOUR_MS, NOW_MS, true));
    g_array_unref(plan_merge(all, PROFILE_CPU, GRAIN_10S, 0));
    g_array_unref(plan_merge(all, PROFILE_CPU, GRAIN_5M, 0));
    g_array_unref(plan_expiry(all, NOW_MS, 3 * HOUR_MS));
    g_array_unref(plan_eviction(all, 100));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) file = g_bytes_new_static(data, size);
    g_autofree char *text = fuzz_text(data, size);
    g_auto(GStrv) names = g_strsplit(text, "\n", MAX_NAMES);
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(struct segment));

    g_array_unref(digest_read(file));
    for (char **name = names; *name; name++) {
        struct segment segment;

        if (!segment_parse(*name, &segment))
            continue;
        g_autofree char *again = segment_name(&segment);
        g_assert_cmpstr(again, ==, *name);
        segment.bytes = 40;
        segment.is_damaged = segment.last % 7 == 0;
        g_array_append_val(all, segment);
    }
    g_array_sort(all, segment_compare);
    make_plans(all);
    return 0;
}
