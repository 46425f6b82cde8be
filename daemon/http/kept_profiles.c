#include "http/kept_profiles.h"

struct kept_profile {
    char *id;
    struct shared_profile *shared;
    size_t items;
};

struct kept_profiles {
    GMutex lock;
    GQueue kept; // the newest first
    size_t items;
};

// A large profile takes a while to free, so this is never called under the lock.
static void kept_profile_free(void *data)
{
    struct kept_profile *entry = data;

    g_free(entry->id);
    shared_profile_unref(entry->shared);
    g_free(entry);
}

struct kept_profiles *kept_profiles_new(void)
{
    struct kept_profiles *kept_profiles = g_new0(struct kept_profiles, 1);

    g_mutex_init(&kept_profiles->lock);
    return kept_profiles;
}

void kept_profiles_free(struct kept_profiles *kept_profiles)
{
    g_queue_clear_full(&kept_profiles->kept, kept_profile_free);
    g_mutex_clear(&kept_profiles->lock);
    g_free(kept_profiles);
}

static size_t count_items(const struct profile *profile)
{
    const GArray *timeline = profile_timeline(profile);

    return stack_tree_size(profile_stacks(profile)) + profile_row_count(profile) +
           (timeline ? timeline->len : 0);
}

static struct kept_profile *take_out(struct kept_profiles *kept_profiles, GList *link)
{
    struct kept_profile *entry = link->data;

    kept_profiles->items -= entry->items;
    g_queue_delete_link(&kept_profiles->kept, link);
    return entry;
}

char *kept_profiles_put(struct kept_profiles *kept_profiles, struct shared_profile *shared)
{
    g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func(kept_profile_free);
    struct kept_profile *entry = g_new(struct kept_profile, 1);
    // Not a counter: after a restart, an old link must not show another profile.
    char *id = g_strdup_printf("%08x%08x", g_random_int(), g_random_int());

    *entry = (struct kept_profile){g_strdup(id), shared_profile_ref(shared),
                                   count_items(shared->profile)};

    g_mutex_lock(&kept_profiles->lock);
    g_queue_push_head(&kept_profiles->kept, entry);
    kept_profiles->items += entry->items;
    while (kept_profiles->kept.length > KEPT_MAX_PROFILES ||
           (kept_profiles->kept.length > 1 && kept_profiles->items > KEPT_MAX_ITEMS))
        g_ptr_array_add(dropped, take_out(kept_profiles, kept_profiles->kept.tail));
    g_mutex_unlock(&kept_profiles->lock);
    return id;
}

struct shared_profile *kept_profiles_find(struct kept_profiles *kept_profiles, const char *id)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&kept_profiles->lock);

    for (const GList *link = kept_profiles->kept.head; link; link = link->next) {
        const struct kept_profile *entry = link->data;

        if (g_str_equal(entry->id, id))
            return shared_profile_ref(entry->shared);
    }
    return NULL;
}

bool kept_profiles_drop_unused(struct kept_profiles *kept_profiles)
{
    g_mutex_lock(&kept_profiles->lock);
    GList *link = kept_profiles->kept.tail;
    while (link && !shared_profile_has_one_owner(((struct kept_profile *)link->data)->shared))
        link = link->prev;
    struct kept_profile *entry = link ? take_out(kept_profiles, link) : NULL;
    g_mutex_unlock(&kept_profiles->lock);

    if (!entry)
        return false;
    kept_profile_free(entry);
    return true;
}
