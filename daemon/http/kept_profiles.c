#include "http/kept_profiles.h"

// Counted by reference, so that one on loan outlives its place in the list.
struct kept_profile {
    char *id;
    struct profile *profile;
    size_t items;
    GMutex loan;
};

struct kept_profiles {
    GMutex lock;
    GQueue kept; // the newest first
    size_t items;
};

static void kept_profile_clear(void *data)
{
    struct kept_profile *entry = data;

    g_free(entry->id);
    profile_free(entry->profile);
    g_mutex_clear(&entry->loan);
}

static void kept_profile_unref(void *entry)
{
    g_atomic_rc_box_release_full(entry, kept_profile_clear);
}

struct kept_profiles *kept_profiles_new(void)
{
    struct kept_profiles *kept_profiles = g_new0(struct kept_profiles, 1);

    g_mutex_init(&kept_profiles->lock);
    return kept_profiles;
}

void kept_profiles_free(struct kept_profiles *kept_profiles)
{
    g_queue_clear_full(&kept_profiles->kept, kept_profile_unref);
    g_mutex_clear(&kept_profiles->lock);
    g_free(kept_profiles);
}

static size_t count_items(const struct profile *profile)
{
    const GArray *timeline = profile_timeline(profile);

    return stack_tree_size(profile_stacks(profile)) + profile_row_count(profile) +
           (timeline ? timeline->len : 0);
}

char *kept_profiles_put(struct kept_profiles *kept_profiles, struct profile *profile)
{
    struct kept_profile *entry = g_atomic_rc_box_new0(struct kept_profile);
    // Not a counter: after a restart, an old link must not show another profile.
    char *id = g_strdup_printf("%08x%08x", g_random_int(), g_random_int());

    entry->id = g_strdup(id);
    entry->profile = profile;
    entry->items = count_items(profile);
    g_mutex_init(&entry->loan);

    g_mutex_lock(&kept_profiles->lock);
    g_queue_push_head(&kept_profiles->kept, entry);
    kept_profiles->items += entry->items;
    while (kept_profiles->kept.length > KEPT_MAX_PROFILES ||
           (kept_profiles->kept.length > 1 && kept_profiles->items > KEPT_MAX_ITEMS)) {
        struct kept_profile *oldest = g_queue_pop_tail(&kept_profiles->kept);
        kept_profiles->items -= oldest->items;
        kept_profile_unref(oldest);
    }
    g_mutex_unlock(&kept_profiles->lock);
    return id;
}

struct kept_profile *kept_profiles_borrow(struct kept_profiles *kept_profiles, const char *id)
{
    struct kept_profile *found = NULL;

    g_mutex_lock(&kept_profiles->lock);
    for (const GList *link = kept_profiles->kept.head; link && !found; link = link->next) {
        if (g_str_equal(((const struct kept_profile *)link->data)->id, id))
            found = g_atomic_rc_box_acquire(link->data);
    }
    g_mutex_unlock(&kept_profiles->lock);
    if (found)
        g_mutex_lock(&found->loan);
    return found;
}

const struct profile *kept_profile_contents(const struct kept_profile *entry)
{
    return entry->profile;
}

void kept_profile_return(struct kept_profile *entry)
{
    g_mutex_unlock(&entry->loan);
    kept_profile_unref(entry);
}
