#include "snapshot/waits.h"

#include "ruby/locks.h"

#define QUEUE_ATTEMPTS 4

static struct thread_snapshot *find(GHashTable *by_address, uint64_t address)
{
    return g_hash_table_lookup(by_address, GSIZE_TO_POINTER(address));
}

static void mark_queued(const struct ruby *ruby, const struct ruby_ractor *ractor,
                        GHashTable *by_address, struct thread_signs *signs)
{
    g_autoptr(GArray) queue = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    for (int i = 0; i < QUEUE_ATTEMPTS && !ruby_list_gvl_queue(ruby, ractor, queue); i++)
        continue;
    for (guint i = 0; i < queue->len; i++) {
        const struct thread_snapshot *thread = find(by_address, g_array_index(queue, uint64_t, i));
        if (thread)
            signs[thread->number - 1].wants_gvl = true;
    }
}

static const char *lock_kind(const struct thread_snapshot *thread)
{
    const struct frame *leaf = thread->frames->pdata[0];

    return g_str_has_prefix(leaf->function->name, "Monitor") ? "Monitor" : "Mutex";
}

static void explain_thread(struct thread_snapshot *thread, const struct ruby *ruby,
                           uint64_t gvl_holder, GHashTable *by_address, struct thread_signs *signs)
{
    signs->holds_gvl = gvl_holder == thread->address;
    thread->state = thread_state_from(signs);
    if (thread->state == THREAD_GVL_WAIT)
        thread->gvl_holder = find(by_address, gvl_holder);
    if (thread->state != THREAD_BLOCKED)
        return;

    const uint64_t mutex = ruby_lock_awaited(ruby, thread->address);
    if (!mutex)
        return;
    thread->lock = lock_kind(thread);
    thread->lock_holder = find(by_address, ruby_lock_holder(ruby, mutex));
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

void waits_explain(struct snapshot *snapshot, const struct ruby *ruby, const GArray *ractors,
                   struct thread_signs *signs)
{
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < snapshot->threads->len; i++) {
        struct thread_snapshot *thread = snapshot->threads->pdata[i];
        g_hash_table_insert(by_address, GSIZE_TO_POINTER(thread->address), thread);
    }
    for (guint i = 0; i < ractors->len; i++)
        mark_queued(ruby, &g_array_index(ractors, struct ruby_ractor, i), by_address, signs);
    for (guint i = 0; i < snapshot->threads->len; i++) {
        struct thread_snapshot *thread = snapshot->threads->pdata[i];
        explain_thread(thread, ruby,
                       g_array_index(ractors, struct ruby_ractor, thread->ractor - 1).gvl_holder,
                       by_address, &signs[i]);
    }
    find_deadlocks(snapshot, ruby);
}
