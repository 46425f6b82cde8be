// The input is a pprof file. What is read from it goes through every encoder, alone or compared
// with itself, and our own pprof must read back with the same totals.
#include "format/format.h"
#include "format/pprof_reader.h"
#include "fuzz.h"
#include "store/digest.h"

static void encode_all(const struct profile *profile, const struct format_options *options)
{
    g_autofree char *list = format_list_names();
    g_auto(GStrv) names = g_strsplit(list, ", ", -1);

    for (char **name = names; *name; name++)
        g_bytes_unref(format_find(*name, NULL)->encode(profile, options));
    g_free(profile_describe(profile));
}

static void read_back(const struct profile *profile)
{
    g_autoptr(GBytes) file = digest_encode_with(profile);
    g_autoptr(profile_t) copy = NULL;

    g_array_unref(digest_read(file));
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
                            .by_thread = size & 4,
                        });
    return 0;
}
