#include <string.h>

#include "base/clock.h"
#include "format/coverage_json.h"
#include "inspect/coverage/reading.h"
#include "inspect/job.h"

// Its JSON, and then its time.
static GBytes *read_coverage(const struct ruby *ruby, const void *options, GError **error)
{
    const int64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    g_autoptr(coverage_t) coverage = coverage_read(ruby, options, error);
    g_auto(sink_t) sink = sink_to_memory();

    if (!coverage)
        return NULL;
    coverage_json_write(coverage, "", &sink);

    const int64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    g_string_append_len(sink.text, (const char *)&cpu_ns, sizeof(cpu_ns));
    return sink_take(&sink);
}

struct coverage *coverage_read_in_worker(const struct ruby *ruby,
                                         const struct coverage_options *options, int64_t *cpu_ns,
                                         GError **error)
{
    static const struct inspection inspection = {"methods", read_coverage,
                                                 sizeof(struct coverage_options), true};
    g_autoptr(GBytes) result = inspection_run(&inspection, ruby, options, error);

    if (!result)
        return NULL;

    const size_t size = g_bytes_get_size(result) - sizeof(*cpu_ns);
    g_autoptr(GBytes) text = g_bytes_new_from_bytes(result, 0, size);
    memcpy(cpu_ns, (const char *)g_bytes_get_data(result, NULL) + size, sizeof(*cpu_ns));
    return coverage_json_read(text, options->max_methods, NULL, error);
}
