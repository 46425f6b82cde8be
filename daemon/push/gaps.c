#include "push/gaps.h"

#include "profile/window.h"

#define SLIVER_MS 1000 // a window closes a little after its mark

GArray *push_gaps_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct push_gap));
}

static struct push_gap *at(const GArray *gaps, guint index)
{
    return &g_array_index(gaps, struct push_gap, index);
}

static void join_to_previous(GArray *gaps, guint index)
{
    if (index == 0 || index >= gaps->len)
        return;

    struct push_gap *previous = at(gaps, index - 1);
    const struct push_gap *gap = at(gaps, index);
    if (previous->span.to_ms != gap->span.from_ms || previous->done.parts || gap->done.parts)
        return;
    previous->span.to_ms = gap->span.to_ms;
    g_array_remove_index(gaps, index);
}

void push_gaps_add(GArray *gaps, struct push_gap gap)
{
    guint index = gaps->len;

    if (gap.span.from_ms >= gap.span.to_ms)
        return;
    while (index > 0 && at(gaps, index - 1)->span.from_ms > gap.span.from_ms)
        index--;
    g_array_insert_val(gaps, index, gap);
    join_to_previous(gaps, index + 1);
    join_to_previous(gaps, index);
}

int64_t push_gaps_remove(GArray *gaps, struct push_span span)
{
    int64_t windows = 0;

    for (guint i = 0; i < gaps->len;) {
        const struct push_gap gap = *at(gaps, i);
        const int64_t from_ms = MAX(gap.span.from_ms, span.from_ms);
        const int64_t to_ms = MIN(gap.span.to_ms, span.to_ms);

        if (from_ms >= to_ms) {
            i++;
            continue;
        }
        windows += (to_ms - from_ms + WINDOW_MS - SLIVER_MS) / WINDOW_MS;
        g_array_remove_index(gaps, i);
        push_gaps_add(gaps, (struct push_gap){{gap.span.from_ms, from_ms}, gap.done});
        push_gaps_add(gaps, (struct push_gap){{to_ms, gap.span.to_ms}, gap.done});
    }
    return windows;
}

const struct push_gap *push_gaps_find(const GArray *gaps, struct push_span span)
{
    for (guint i = 0; i < gaps->len; i++) {
        if (at(gaps, i)->span.from_ms <= span.from_ms && span.to_ms <= at(gaps, i)->span.to_ms)
            return at(gaps, i);
    }
    return NULL;
}
