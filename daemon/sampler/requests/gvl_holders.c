#include "sampler/requests/gvl_holders.h"

#include <glib.h>

#define MAX_TITLES    1024
#define MAX_SIGHTINGS 4096

struct sighting {
    int64_t time_ns;
    char *title;
};

struct gvl_holders {
    GHashTable *titles; // by thread
    GArray *sightings;  // in time order
};

static void release_title(void *title)
{
    g_ref_string_release(title);
}

static void clear_sighting(void *sighting)
{
    g_clear_pointer(&((struct sighting *)sighting)->title, g_ref_string_release);
}

struct gvl_holders *gvl_holders_new(void)
{
    struct gvl_holders *holders = g_new(struct gvl_holders, 1);

    holders->titles = g_hash_table_new_full(NULL, NULL, NULL, release_title);
    holders->sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    g_array_set_clear_func(holders->sightings, clear_sighting);
    return holders;
}

void gvl_holders_free(struct gvl_holders *holders)
{
    g_hash_table_unref(holders->titles);
    g_array_unref(holders->sightings);
    g_free(holders);
}

char *gvl_holders_title(const struct gvl_holders *holders, uint64_t thread)
{
    return g_hash_table_lookup(holders->titles, GSIZE_TO_POINTER(thread));
}

void gvl_holders_name(struct gvl_holders *holders, uint64_t thread, const char *title)
{
    if (g_strcmp0(gvl_holders_title(holders, thread), title) == 0)
        return;
    if (g_hash_table_size(holders->titles) >= MAX_TITLES)
        g_hash_table_remove_all(holders->titles);
    g_hash_table_insert(holders->titles, GSIZE_TO_POINTER(thread), g_ref_string_new_intern(title));
}

static const struct sighting *sighting_at(const struct gvl_holders *holders, guint index)
{
    return &g_array_index(holders->sightings, struct sighting, index);
}

static guint first_after(const struct gvl_holders *holders, int64_t time_ns)
{
    guint low = 0;

    for (guint high = holders->sightings->len; low < high;) {
        const guint middle = low + (high - low) / 2;

        if (sighting_at(holders, middle)->time_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void gvl_holders_note(struct gvl_holders *holders, uint64_t thread, int64_t time_ns)
{
    char *title = gvl_holders_title(holders, thread);
    const struct sighting sighting = {time_ns, title ? g_ref_string_acquire(title) : NULL};

    if (holders->sightings->len >= MAX_SIGHTINGS)
        g_array_remove_range(holders->sightings, 0, MAX_SIGHTINGS / 2);
    g_array_insert_vals(holders->sightings, first_after(holders, time_ns), &sighting, 1);
}

void gvl_holders_forget_before(struct gvl_holders *holders, int64_t time_ns)
{
    const guint count = first_after(holders, time_ns);

    if (count)
        g_array_remove_range(holders->sightings, 0, count);
}

int64_t gvl_holders_next(const struct gvl_holders *holders, int64_t from_ns, int64_t to_ns,
                         char **title)
{
    const guint index = first_after(holders, from_ns);

    if (index == holders->sightings->len || sighting_at(holders, index)->time_ns > to_ns)
        return 0;
    *title = sighting_at(holders, index)->title;
    return sighting_at(holders, index)->time_ns;
}
