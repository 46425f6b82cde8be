#include "sampler/requests/slices.h"

#define NEIGHBOURS 16

enum likeness {
    ALIKE_IN_ALL,
    ALIKE_BUT_FOR_STACKS,
    ALIKE_IN_NOTHING,
};

struct slice slice_copy(const struct slice *slice)
{
    return (struct slice){slice->length_ns, pooled_stack_ref(slice->stack),
                          slice->other ? g_ref_string_acquire(slice->other) : NULL, slice->state};
}

void slice_clear(struct slice *slice)
{
    g_clear_pointer(&slice->stack, pooled_stack_unref);
    g_clear_pointer(&slice->other, g_ref_string_release);
}

static void clear_item(void *slice)
{
    slice_clear(slice);
}

GArray *slices_new(void)
{
    GArray *slices = g_array_new(FALSE, FALSE, sizeof(struct slice));

    g_array_set_clear_func(slices, clear_item);
    return slices;
}

static bool are_alike(const struct slice *a, const struct slice *b, enum likeness likeness)
{
    return likeness == ALIKE_IN_NOTHING ||
           (a->state == b->state && a->other == b->other &&
            (likeness == ALIKE_BUT_FOR_STACKS || a->stack == b->stack));
}

void slices_append(GArray *slices, const struct slice *slice)
{
    struct slice *last = slices->len ? &g_array_index(slices, struct slice, slices->len - 1) : NULL;

    if (slice->length_ns <= 0)
        return;
    if (last && are_alike(last, slice, ALIKE_IN_ALL)) {
        last->length_ns += slice->length_ns;
        return;
    }

    const struct slice copy = slice_copy(slice);
    g_array_append_val(slices, copy);
}

// One of the two, drawn by length, gets the time of both.
static void absorb(struct slice *into, struct slice *slice)
{
    const int64_t length_ns = into->length_ns + slice->length_ns;

    if (g_random_double() * (double)length_ns < (double)slice->length_ns) {
        slice_clear(into);
        *into = slice_copy(slice);
    }
    into->length_ns = length_ns;
    slice_clear(slice);
}

static void merge_neighbours(GArray *slices, enum likeness likeness)
{
    struct slice *all = &g_array_index(slices, struct slice, 0);
    guint kept = 0;

    for (guint i = 0, group = 0; i < slices->len; i++) {
        struct slice slice = all[i];

        all[i] = (struct slice){0};
        if (i % NEIGHBOURS == 0)
            group = kept;

        guint match = group;
        while (match < kept && !are_alike(&all[match], &slice, likeness))
            match++;
        if (match < kept)
            absorb(&all[match], &slice);
        else
            all[kept++] = slice;
    }
    g_array_set_size(slices, kept);
}

void slices_bound(GArray *slices)
{
    if (slices->len <= MAX_SLICES)
        return;
    for (enum likeness likeness = ALIKE_IN_ALL; slices->len > MAX_SLICES * 3 / 4;
         likeness = MIN(likeness + 1, ALIKE_IN_NOTHING))
        merge_neighbours(slices, likeness);
}
