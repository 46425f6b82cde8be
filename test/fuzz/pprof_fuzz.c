// The input is a pprof file. What is read from it goes through every encoder, alone or compared
// with itself, and our own pprof must read back with the same totals.
#include "base/error.h"
#include "format/encoders.h"
#include "format/format.h"
#include "format/pprof_reader.h"
#include "fuzz.h"

#define MAX_OUTPUT (1U << 20)

// Like a client that leaves.
static bool discard(GBytes *chunk, void *data, GError **error)
{
    size_t *room = data;

    *room -= MIN(*room, g_bytes_get_size(chunk));
    if (*room == 0)
        g_set_error_literal(error, RBLOUPE_ERROR, ERROR_CANCELLED, "that is enough");
    return *room > 0;
}

static void encode_all(const struct profile *profile, const struct format_options *options)
{
    g_autofree char *list = format_list_names();
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);

    for (char **name = names; *name; name++) {
        size_t room = MAX_OUTPUT;
        g_auto(sink_t) sink = sink_to(discard, &room);

        format_write(format_find(*name, NULL), profile, false, options, &sink);
    }
    g_free(profile_describe(profile));
}

static void read_back(const struct profile *profile)
{
    g_autoptr(GBytes) file = pprof_encode(profile, &(struct format_options){0});
    g_autoptr(profile_t) copy = NULL;

    if (pprof_read(file, &(struct pprof_reading){0}, &copy, NULL))
        g_assert_cmpint(profile_total_weight(copy), ==, profile_total_weight(profile));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) file = g_bytes_new_static(data, size);
    g_autoptr(profile_t) profile = NULL;

    if (!pprof_read(file, &(struct pprof_reading){0}, &profile, NULL))
        return 0;
    read_back(profile);
    if ((size & 1) && !pprof_read(file, &(struct pprof_reading){.is_base = true}, &profile, NULL))
        return 0;
    encode_all(profile, &(struct format_options){
                            .audience = size & 2 ? AUDIENCE_SCRAPER : AUDIENCE_PEOPLE,
                            .view.by_thread = size & 4,
                        });
    return 0;
}
