#include "format/text_limit.h"

#include <inttypes.h>

#include "base/error.h"

bool text_limit_add(uint64_t *sum, size_t bytes, struct sink *sink)
{
    *sum += bytes;
    if (*sum > TEXT_LIMIT && !sink->error)
        g_set_error(&sink->error, RBLOUPE_ERROR, ERROR_UNSUPPORTED,
                    "the profile is too large for this format: its names and stacks would take "
                    "over %" PRIu64 " GiB; choose pprof or summary, or filter it by a label",
                    TEXT_LIMIT >> 30);
    return !sink->error;
}
