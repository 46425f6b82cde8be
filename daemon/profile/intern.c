#include "profile/intern.h"

#include <stdalign.h>
#include <stdatomic.h>

// A count leaves or reaches zero only under the table's lock, so that a lookup never finds a value
// that is about to be freed. Any other change needs no lock.
struct entry {
    atomic_size_t references;
    alignas(void *) char value[];
};

static struct entry *entry_of(const void *value)
{
    return (struct entry *)((const char *)value - offsetof(struct entry, value));
}

void *intern_alloc(size_t size)
{
    struct entry *entry = g_malloc(sizeof(*entry) + size);

    atomic_init(&entry->references, 1);
    return entry->value;
}

const void *intern_get(struct intern_table *table, const void *value)
{
    g_mutex_lock(&table->lock);
    if (!table->values)
        table->values = g_hash_table_new(table->hash, table->equal);

    void *shared = g_hash_table_lookup(table->values, value);
    if (shared) {
        intern_ref(shared);
    } else {
        shared = table->copy(value);
        g_hash_table_add(table->values, shared);
    }
    g_mutex_unlock(&table->lock);
    return shared;
}

size_t intern_count(struct intern_table *table)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&table->lock);

    return table->values ? g_hash_table_size(table->values) : 0;
}

const void *intern_ref(const void *value)
{
    atomic_fetch_add_explicit(&entry_of(value)->references, 1, memory_order_relaxed);
    return value;
}

static bool unref_unless_last(struct entry *entry)
{
    size_t count = atomic_load(&entry->references);

    while (count > 1) {
        if (atomic_compare_exchange_weak(&entry->references, &count, count - 1))
            return true;
    }
    return false;
}

void intern_unref(struct intern_table *table, const void *value)
{
    if (!value || unref_unless_last(entry_of(value)))
        return;

    struct entry *entry = entry_of(value);
    g_mutex_lock(&table->lock);
    const bool was_last = atomic_fetch_sub(&entry->references, 1) == 1;
    if (was_last)
        g_hash_table_remove(table->values, value);
    g_mutex_unlock(&table->lock);

    if (!was_last)
        return;
    if (table->clear)
        table->clear(entry->value);
    g_free(entry);
}
