// The input is a pprof file or collapsed stacks. What is read from it goes through a view and every
// encoder, alone or compared with itself, and our own pprof must read back with the same totals.
#include "base/error.h"
#include "format/collapsed_reader.h"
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

// As `report` chooses.
static bool read_file(GBytes *file, bool is_base, struct profile **profile)
{
    return (collapsed_recognises(file) ? collapsed_read : pprof_read)(
        file, &(struct pprof_reading){.is_base = is_base}, profile, NULL);
}

// Each setting takes some of the bits.
static struct format_options choose_options(guint bits, bool is_comparison)
{
    static const uint16_t columns[] = {0, 1, 40, 200};
    struct format_options options = {
        .audience = bits & 1 ? AUDIENCE_SCRAPER : AUDIENCE_PEOPLE,
        .view = {.by_thread = bits & 2,
                 .hides_gems = bits & 4,
                 .limit = bits >> 3 & 3,
                 .sort = (enum view_sort)((bits >> 5) % 3),
                 .per = is_comparison ? (enum view_unit)((bits >> 7) % 5) : PER_DEFAULT},
        .columns = columns[bits >> 10 & 3],
        .rows = columns[bits >> 12 & 3],
    };

    g_strlcpy(options.view.focus, bits >> 14 & 3 ? "" : "[a-m]$", sizeof(options.view.focus));
    g_strlcpy(options.view.by, bits >> 16 & 7 ? "" : "thread", sizeof(options.view.by));
    return options;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) file = g_bytes_new_static(data, size);
    g_autoptr(profile_t) profile = NULL;

    if (!read_file(file, false, &profile))
        return 0;
    read_back(profile);
    // Twice, so that the base has to be scaled.
    if ((size & 1) && !(read_file(file, true, &profile) && read_file(file, size & 2, &profile)))
        return 0;

    const struct format_options options =
        choose_options(g_bytes_hash(file), profile_is_comparison(profile));
    g_autoptr(profile_t) shown =
        view_apply(&options.view, profile, options.audience == AUDIENCE_PEOPLE, NULL);
    encode_all(shown ? shown : profile, &options);
    return 0;
}
