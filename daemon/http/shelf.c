#include "http/shelf.h"

// Counted by reference, so that one on loan outlives its place on the shelf.
struct shelved {
    char *id;
    struct profile *profile;
    size_t items;
    GMutex loan;
};

struct shelf {
    GMutex lock;
    GQueue kept; // the newest first
    size_t items;
};

static void shelved_clear(void *data)
{
    struct shelved *shelved = data;

    g_free(shelved->id);
    profile_free(shelved->profile);
    g_mutex_clear(&shelved->loan);
}

static void shelved_unref(void *shelved)
{
    g_atomic_rc_box_release_full(shelved, shelved_clear);
}

struct shelf *shelf_new(void)
{
    struct shelf *shelf = g_new0(struct shelf, 1);

    g_mutex_init(&shelf->lock);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    g_queue_clear_full(&shelf->kept, shelved_unref);
    g_mutex_clear(&shelf->lock);
    g_free(shelf);
}

static size_t count_items(const struct profile *profile)
{
    const GArray *timeline = profile_timeline(profile);

    return stack_tree_size(profile_stacks(profile)) + profile_row_count(profile) +
           (timeline ? timeline->len : 0);
}

char *shelf_put(struct shelf *shelf, struct profile *profile)
{
    struct shelved *shelved = g_atomic_rc_box_new0(struct shelved);
    // Not a counter: after a restart, an old link must not show another profile.
    char *id = g_strdup_printf("%08x%08x", g_random_int(), g_random_int());

    shelved->id = g_strdup(id);
    shelved->profile = profile;
    shelved->items = count_items(profile);
    g_mutex_init(&shelved->loan);

    g_mutex_lock(&shelf->lock);
    g_queue_push_head(&shelf->kept, shelved);
    shelf->items += shelved->items;
    while (shelf->kept.length > SHELF_MAX_PROFILES ||
           (shelf->kept.length > 1 && shelf->items > SHELF_MAX_ITEMS)) {
        struct shelved *oldest = g_queue_pop_tail(&shelf->kept);
        shelf->items -= oldest->items;
        shelved_unref(oldest);
    }
    g_mutex_unlock(&shelf->lock);
    return id;
}

struct shelved *shelf_borrow(struct shelf *shelf, const char *id)
{
    struct shelved *found = NULL;

    g_mutex_lock(&shelf->lock);
    for (const GList *link = shelf->kept.head; link && !found; link = link->next) {
        if (g_str_equal(((const struct shelved *)link->data)->id, id))
            found = g_atomic_rc_box_acquire(link->data);
    }
    g_mutex_unlock(&shelf->lock);
    if (found)
        g_mutex_lock(&found->loan);
    return found;
}

const struct profile *shelved_profile(const struct shelved *shelved)
{
    return shelved->profile;
}

void shelved_return(struct shelved *shelved)
{
    g_mutex_unlock(&shelved->loan);
    shelved_unref(shelved);
}
