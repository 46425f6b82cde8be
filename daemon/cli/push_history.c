#include "cli/push_history.h"

#include "base/clock.h"
#include "base/error.h"

// A timeline costs a read for each of its windows, and only the first is wanted.
#define FIRST_LOOK_MS (2 * WINDOW_MS)

static struct push_span find_window(void *history, struct push_span span)
{
    struct push_span window = {0};

    for (int64_t length_ms = FIRST_LOOK_MS; span.from_ms < span.to_ms && !window.to_ms;
         length_ms *= 2) {
        const struct time_range range = {span.from_ms, MIN(span.from_ms + length_ms, span.to_ms)};
        g_autoptr(GArray) points = history_timeline(history, range, NULL, (struct cancel){0}, NULL);

        for (guint i = 0; i < points->len; i++) {
            const struct time_range found = g_array_index(points, struct history_point, i).range;

            if (!window.to_ms || found.from_ms < window.from_ms)
                window = (struct push_span){found.from_ms, found.to_ms};
        }
        span.from_ms = range.to_ms;
    }
    return window;
}

static struct profile *read_window(void *history, enum profile_kind kind, struct push_span window,
                                   GError **error)
{
    const struct history_query query = {.type = &profile_types[kind],
                                        .range = {window.from_ms, window.to_ms},
                                        .label_use = LABEL_USE_PUSHED};
    struct history_coverage covered;
    g_autoptr(profile_t) profile = history_read(history, &query, &covered, error);

    if (!profile)
        return NULL;
    // With a merged file in its place, or after the clock was set back, other windows come with it.
    if (covered.range.from_ms != window.from_ms || covered.range.to_ms != window.to_ms ||
        profile_header(profile)->duration_ns > (window.to_ms - window.from_ms) * NS_PER_MS) {
        g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED, "it does not have that window by itself");
        return NULL;
    }
    return g_steal_pointer(&profile);
}

struct push_history push_history_of(struct history *history)
{
    return (struct push_history){find_window, read_window, history};
}
