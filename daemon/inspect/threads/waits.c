#include "inspect/threads/waits.h"

#include "ruby/locks.h"

static struct thread_snapshot *find(GHashTable *by_address, uint64_t address)
{
    return g_hash_table_lookup(by_address, GSIZE_TO_POINTER(address));
}

static const char *lock_kind(const struct thread_snapshot *thread)
{
    const struct frame *leaf = thread->frames->pdata[0];
    const char *name = leaf->function->name;

    // The class moved in Ruby 4.1.
    return g_str_has_prefix(name, "Monitor") || g_str_has_prefix(name, "Thread::Monitor")
               ? "Monitor"
               : "Mutex";
}

static void explain_thread(struct thread_snapshot *thread, const struct ruby *ruby,
                           GHashTable *by_address)
{
    if (thread->state == THREAD_GVL_WAIT)
        thread->gvl_holder = find(by_address, thread->gvl_holder_address);
    if (!thread->awaited_mutex)
        return;
    thread->lock = lock_kind(thread);
    thread->lock_holder = find(by_address, ruby_lock_holder(ruby, thread->awaited_mutex));
    if (thread->lock_holder == thread) // it has just been given it
        thread->lock_holder = NULL;
}

// The waits were read one after another, so a circle counts only if it is there a second time.
static bool still_waits(const struct ruby *ruby, const struct thread_snapshot *first)
{
    const struct thread_snapshot *thread = first;

    do {
        if (ruby_lock_holder(ruby, ruby_lock_awaited(ruby, thread->address)) !=
            thread->lock_holder->address)
            return false;
        thread = thread->lock_holder;
    } while (thread != first);
    return true;
}

static struct thread_snapshot *holder_of(const struct snapshot *snapshot,
                                         const struct thread_snapshot *thread)
{
    return thread->lock_holder ? snapshot->threads->pdata[thread->lock_holder->number - 1] : NULL;
}

static void find_deadlocks(struct snapshot *snapshot, const struct ruby *ruby)
{
    // The number of the thread from which each was first reached.
    g_autofree uint32_t *reached_from = g_new0(uint32_t, snapshot->threads->len + 1);

    for (uint32_t start = 1; start <= snapshot->threads->len; start++) {
        struct thread_snapshot *thread = snapshot->threads->pdata[start - 1];

        for (; thread && !reached_from[thread->number]; thread = holder_of(snapshot, thread))
            reached_from[thread->number] = start;
        if (!thread || reached_from[thread->number] != start || !still_waits(ruby, thread))
            continue;
        snapshot->deadlock_count++;
        for (; thread && !thread->deadlock; thread = holder_of(snapshot, thread))
            thread->deadlock = snapshot->deadlock_count;
    }
}

void waits_explain(struct snapshot *snapshot, const struct ruby *ruby)
{
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < snapshot->threads->len; i++) {
        struct thread_snapshot *thread = snapshot->threads->pdata[i];
        g_hash_table_insert(by_address, GSIZE_TO_POINTER(thread->address), thread);
    }
    for (guint i = 0; i < snapshot->threads->len; i++)
        explain_thread(snapshot->threads->pdata[i], ruby, by_address);
    find_deadlocks(snapshot, ruby);
}
