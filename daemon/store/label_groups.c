#include "store/label_groups.h"

#include <string.h>

#include "profile/profile.h"

#define GROUP_OVERHEAD 128

struct group {
    const struct labels *labels; // NULL once it has been joined to another
    uint32_t joined_to;          // its own number until then
};

struct label_groups {
    enum label_level level;
    GArray *all;
    GHashTable *numbers; // by labels, plus 1
    size_t bytes;
    // No level up to this one joins any, until there is a further group.
    enum label_level tried_level;
};

static struct group *group_at(const struct label_groups *groups, uint32_t number)
{
    return &g_array_index(groups->all, struct group, number);
}

static void group_clear(void *group)
{
    labels_unref(((struct group *)group)->labels);
}

struct label_groups *label_groups_new(enum label_level level)
{
    struct label_groups *groups = g_new(struct label_groups, 1);

    *groups = (struct label_groups){.level = level,
                                    .tried_level = level,
                                    .all = g_array_new(FALSE, FALSE, sizeof(struct group)),
                                    .numbers = g_hash_table_new(NULL, NULL)};
    g_array_set_clear_func(groups->all, group_clear);
    return groups;
}

void label_groups_free(struct label_groups *groups)
{
    g_array_unref(groups->all);
    g_hash_table_unref(groups->numbers);
    g_free(groups);
}

static size_t size_of(const struct labels *labels)
{
    size_t size = GROUP_OVERHEAD;

    for (size_t i = 0; i < labels->count; i++)
        size += sizeof(struct label) + strlen(labels->items[i].key) +
                strlen(labels->items[i].value) + 2;
    return size;
}

// The number of the group that has these labels, which is `number` if they are new.
static uint32_t enlist(struct label_groups *groups, const struct labels *labels, uint32_t number)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(groups->numbers, labels));

    if (known)
        return known - 1;
    g_hash_table_insert(groups->numbers, (void *)labels, GUINT_TO_POINTER(number + 1));
    groups->bytes += size_of(labels);
    group_at(groups, number)->labels = labels_ref(labels);
    groups->tried_level = groups->level;
    return number;
}

uint32_t label_groups_add(struct label_groups *groups, const struct labels *labels, bool is_base)
{
    g_autoptr(const_labels) reduced = label_level_apply(groups->level, labels);
    g_autoptr(const_labels) of_base =
        is_base ? labels_with(reduced, PROFILE_BASE_LABEL, "true") : NULL;
    const struct labels *kept = of_base ? of_base : reduced;
    const uint32_t fresh = groups->all->len;

    if (!g_hash_table_contains(groups->numbers, kept))
        g_array_append_vals(groups->all, &(struct group){.joined_to = fresh}, 1);
    return enlist(groups, kept, fresh);
}

const struct labels *label_groups_get(const struct label_groups *groups, uint32_t number)
{
    return group_at(groups, group_at(groups, number)->joined_to)->labels;
}

// From each group's labels to what that level leaves of them.
static GHashTable *reduce_all(const struct label_groups *groups, enum label_level level)
{
    GHashTable *reduced = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)labels_unref);

    for (guint i = 0; i < groups->all->len; i++) {
        const struct labels *labels = group_at(groups, i)->labels;

        if (labels)
            g_hash_table_insert(reduced, (void *)labels, (void *)label_level_apply(level, labels));
    }
    return reduced;
}

static bool joins_any(GHashTable *reduced)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GHashTableIter each;

    g_hash_table_iter_init(&each, reduced);
    for (void *labels; g_hash_table_iter_next(&each, NULL, &labels);) {
        if (!g_hash_table_add(seen, labels))
            return true;
    }
    return false;
}

static void relabel(struct label_groups *groups, GHashTable *reduced)
{
    g_hash_table_remove_all(groups->numbers);
    groups->bytes = 0;
    for (guint i = 0; i < groups->all->len; i++) {
        struct group *group = group_at(groups, i);
        g_autoptr(const_labels) old = g_steal_pointer(&group->labels);

        group->joined_to = old ? enlist(groups, g_hash_table_lookup(reduced, old), i)
                               : group_at(groups, group->joined_to)->joined_to;
    }
}

bool label_groups_give_up(struct label_groups *groups, enum label_level last,
                          struct row_table *rows)
{
    while (groups->tried_level < last) {
        g_autoptr(GHashTable) reduced = reduce_all(groups, ++groups->tried_level);

        if (joins_any(reduced)) {
            groups->level = groups->tried_level;
            row_table_relabel(rows, reduced);
            relabel(groups, reduced);
            return true;
        }
    }
    return false;
}

enum label_level label_groups_level(const struct label_groups *groups)
{
    return groups->level;
}

uint32_t label_groups_count(const struct label_groups *groups)
{
    return g_hash_table_size(groups->numbers);
}

size_t label_groups_memory(const struct label_groups *groups)
{
    return groups->bytes;
}
