// The mark goes with its method entry, which the VM drops in three cases:
//
// - The same name is added nearer to the receiver, by a definition or a mixin, in a class that has
//   subclasses. The VM then replaces the entry that it hides with a fresh copy.
// - A module's entry is a copy for one chain of ancestors, and is collected with that chain, as
//   when an object that was extended dies.
// - The first `prepend` to a module drops all such copies of its entries.
#include "inspect/coverage/ancestry.h"

#include "profile/hash.h"
#include "ruby/class.h"

#define MAX_SINGLETONS_ASKED 16
#define VISIT_COST           256 // of the reader's allowance

// Each is an index plus one, or 0.
struct links {
    uint32_t first_child; // whose `super` it is
    uint32_t next_sibling;
    uint32_t next_twin; // with the same `self`
    uint32_t visit;
};

struct ancestry {
    const struct scanned_class *classes;
    struct heap_reader *reader;
    struct links *links;
    GHashTable *first_twins; // by `self`
    GHashTable *names;       // a set of the entries, by owner and name
    GHashTable *passing_ids; // a set of those in modules that were mixed in, and no longer are
    // Of the last owner that was asked about:
    uint64_t owner;
    uint32_t visit;
    GArray *hiders; // of uint64_t: the owners whose methods would hide its own, and replace them
    bool has_had_subclass;
    bool may_have_lost_all;
};

static guint entry_hash(const void *item)
{
    const struct scanned_entry *entry = item;

    return hash_finish(hash_add(entry->called_id, GSIZE_TO_POINTER(entry->owner)));
}

static gboolean entry_equal(const void *left, const void *right)
{
    const struct scanned_entry *a = left;
    const struct scanned_entry *b = right;

    return a->owner == b->owner && a->called_id == b->called_id;
}

static uint32_t number_in(GHashTable *table, uint64_t address)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, GSIZE_TO_POINTER(address)));
}

static void link_classes(struct ancestry *ancestry, guint count)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < count; i++)
        g_hash_table_insert(numbers, GSIZE_TO_POINTER(ancestry->classes[i].address),
                            GUINT_TO_POINTER(i + 1));
    for (guint i = 0; i < count; i++) {
        const struct scanned_class *class = &ancestry->classes[i];
        const uint32_t super = number_in(numbers, class->super);

        if (super) {
            ancestry->links[i].next_sibling = ancestry->links[super - 1].first_child;
            ancestry->links[super - 1].first_child = i + 1;
        }
        ancestry->links[i].next_twin = number_in(ancestry->first_twins, class->self);
        g_hash_table_insert(ancestry->first_twins, GSIZE_TO_POINTER(class->self),
                            GUINT_TO_POINTER(i + 1));
    }
}

// A module's stand-ins are its twins.
static bool is_no_longer_mixed_in(const struct ancestry *ancestry, uint64_t owner)
{
    const uint32_t twin = number_in(ancestry->first_twins, owner);

    return twin && !ancestry->links[twin - 1].next_twin && ancestry->classes[twin - 1].is_module &&
           ancestry->classes[twin - 1].has_had_subclass;
}

struct ancestry *ancestry_new(const struct code_scan *scan, struct heap_reader *reader)
{
    struct ancestry *ancestry = g_new(struct ancestry, 1);

    *ancestry = (struct ancestry){
        .classes = (const struct scanned_class *)scan->classes->data,
        .reader = reader,
        .links = g_new0(struct links, scan->classes->len),
        .first_twins = g_hash_table_new(NULL, NULL),
        .names = g_hash_table_new(entry_hash, entry_equal),
        .passing_ids = g_hash_table_new(NULL, NULL),
        .hiders = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
    };
    link_classes(ancestry, scan->classes->len);
    for (guint i = 0; i < scan->entries->len; i++) {
        struct scanned_entry *entry = &g_array_index(scan->entries, struct scanned_entry, i);

        if (entry->is_mixed_in)
            continue;
        g_hash_table_add(ancestry->names, entry);
        if (is_no_longer_mixed_in(ancestry, entry->owner))
            g_hash_table_add(ancestry->passing_ids, GSIZE_TO_POINTER(entry->called_id));
    }
    return ancestry;
}

void ancestry_free(struct ancestry *ancestry)
{
    g_array_unref(ancestry->hiders);
    g_hash_table_unref(ancestry->passing_ids);
    g_hash_table_unref(ancestry->names);
    g_hash_table_unref(ancestry->first_twins);
    g_free(ancestry->links);
    g_free(ancestry);
}

static bool is_of_one_object(const struct ancestry *ancestry, const struct scanned_class *class)
{
    g_autofree char *prefix = NULL;

    return ruby_class_prefix(ancestry->reader->ruby, class->address, &prefix) == CLASS_OF_OBJECT;
}

// `waiting` has the numbers of the owner and its stand-ins.
static void visit_descendants(struct ancestry *ancestry, GArray *waiting, bool is_module)
{
    guint singletons = 0;

    for (guint next = 0; next < waiting->len; next++) {
        const uint32_t number = g_array_index(waiting, uint32_t, next);
        const struct scanned_class *class = &ancestry->classes[number - 1];

        ancestry->reader->allowance -= VISIT_COST;
        if (class->self != ancestry->owner &&
            (class->self != class->address || class->has_had_subclass))
            g_array_append_val(ancestry->hiders, class->self);
        if (is_module && class->is_singleton && !ancestry->may_have_lost_all &&
            singletons++ < MAX_SINGLETONS_ASKED)
            ancestry->may_have_lost_all = is_of_one_object(ancestry, class);
        for (uint32_t child = ancestry->links[number - 1].first_child; child;
             child = ancestry->links[child - 1].next_sibling) {
            // A `prepend` moves a module's methods to a stand-in among its own ancestors.
            if (is_module && ancestry->classes[child - 1].address == ancestry->owner)
                ancestry->may_have_lost_all = true;
            if (ancestry->links[child - 1].visit != ancestry->visit)
                g_array_append_val(waiting, child);
            ancestry->links[child - 1].visit = ancestry->visit;
        }
    }
}

static void turn_to(struct ancestry *ancestry, uint64_t owner)
{
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    const struct scanned_class *own = NULL;

    ancestry->owner = owner;
    ancestry->visit++;
    g_array_set_size(ancestry->hiders, 0);
    for (uint32_t twin = number_in(ancestry->first_twins, owner); twin;
         twin = ancestry->links[twin - 1].next_twin) {
        own = ancestry->classes[twin - 1].address == owner ? &ancestry->classes[twin - 1] : own;
        ancestry->links[twin - 1].visit = ancestry->visit;
        g_array_append_val(waiting, twin);
    }
    ancestry->has_had_subclass = own && own->has_had_subclass;
    ancestry->may_have_lost_all = !own || is_no_longer_mixed_in(ancestry, owner);
    visit_descendants(ancestry, waiting, own && own->is_module);
}

bool ancestry_may_have_lost_mark(struct ancestry *ancestry, uint64_t owner, uint64_t id)
{
    if (ancestry->reader->allowance < 0)
        return true;
    if (owner != ancestry->owner)
        turn_to(ancestry, owner);
    // Whose objects such a module extended can no longer be told.
    if (ancestry->has_had_subclass &&
        g_hash_table_contains(ancestry->passing_ids, GSIZE_TO_POINTER(id)))
        return true;
    ancestry->reader->allowance -= ancestry->hiders->len;
    for (guint i = 0; i < ancestry->hiders->len && !ancestry->may_have_lost_all; i++) {
        const struct scanned_entry namesake = {
            .owner = g_array_index(ancestry->hiders, uint64_t, i), .called_id = id};

        if (g_hash_table_contains(ancestry->names, &namesake))
            return true;
    }
    return ancestry->may_have_lost_all;
}
