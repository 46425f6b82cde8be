#include "inspect/heap/in_worker.h"

#include <string.h>

#include "base/memory_budget.h"
#include "format/format.h"
#include "format/pprof_reader.h"
#include "inspect/job.h"

// A worker takes this much beside the reading's own: its code, and the profile that it sends.
#define WORKER_BYTES    (INT64_C(8) << 20)
#define BYTES_PER_PATH  400
#define LIKELY_PER_SLOT 64
#define UNLIMITED       (INT64_C(1) << 40)

// The profile follows it, as pprof.
struct summary {
    struct heap_accounts accounts;
    bool has_holders;
};

static GBytes *read_heap(const struct ruby *ruby, const void *options, GError **error)
{
    g_auto(heap_reading_t) reading = {0};

    if (!heap_reading_take(ruby, options, &reading, error))
        return NULL;

    const struct summary summary = {reading.accounts, reading.has_holders};
    g_auto(sink_t) sink = sink_to_memory();
    g_string_append_len(sink.text, (const char *)&summary, sizeof(summary));
    format_write(format_default(), reading.profile, false,
                 &(struct format_options){.audience = AUDIENCE_SCRAPER}, &sink);
    if (sink.error)
        g_propagate_error(error, g_error_copy(sink.error));
    return sink_take(&sink);
}

static bool decode(GBytes *result, struct heap_reading *reading, GError **error)
{
    g_autoptr(GBytes) file = g_bytes_new_from_bytes(
        result, sizeof(struct summary), g_bytes_get_size(result) - sizeof(struct summary));
    struct summary summary;

    memcpy(&summary, g_bytes_get_data(result, NULL), sizeof(summary));
    *reading =
        (struct heap_reading){.accounts = summary.accounts, .has_holders = summary.has_holders};
    return pprof_read(file, &(struct pprof_reading){0}, &reading->profile, error);
}

// As much of `wanted` as is free, and at least what a census takes. Returns the reading's part.
static int64_t claim_room(struct memory_claim *claim, int64_t wanted, uint32_t max_paths,
                          GError **error)
{
    const int64_t least = WORKER_BYTES + MIN((int64_t)max_paths * BYTES_PER_PATH, WORKER_BYTES);

    for (; wanted > HEAP_BYTES_BESIDES; wanted -= wanted / 8) {
        if (memory_budget_could_grant(least + wanted) &&
            memory_claim_extend(claim, 0, least + wanted, NULL))
            return wanted;
    }
    return memory_claim_extend(claim, 0, least, error) ? 0 : -1;
}

// A claim may cost other clients their kept profiles, so the first asks only for what is likely.
bool heap_read_in_worker(const struct ruby *ruby, int64_t slots, uint32_t max_paths,
                         struct heap_reading *reading, GError **error)
{
    static const struct inspection inspection = {"heap", read_heap, sizeof(struct heap_options),
                                                 true};
    const int64_t wishes[] = {4 * HEAP_BYTES_BESIDES + CLAMP(slots, 0, INT32_MAX) * LIKELY_PER_SLOT,
                              UNLIMITED};

    *reading = (struct heap_reading){0};
    for (size_t i = 0; i < G_N_ELEMENTS(wishes); i++) {
        g_auto(memory_claim_t) claim = {0};
        const struct heap_options options = {claim_room(&claim, wishes[i], max_paths, error),
                                             max_paths, false};
        g_autoptr(GBytes) result =
            options.memory_limit < 0 ? NULL : inspection_run(&inspection, ruby, &options, error);

        heap_reading_clear(reading);
        if (!result || !decode(result, reading, error))
            return false;
        if (reading->has_holders || options.memory_limit < wishes[i])
            break;
    }
    return true;
}
