#include "inspect/threads/snapshot.h"

#include "base/error.h"
#include "inspect/threads/inspector.h"
#include "inspect/threads/waits.h"
#include "process/procfs.h"
#include "process/shortage.h"

#define LIST_ATTEMPTS 100

static void thread_free(void *item)
{
    struct thread_snapshot *thread = item;

    g_clear_pointer(&thread->frames, g_ptr_array_unref);
    g_free(thread->name);
    g_free(thread);
}

void snapshot_free(struct snapshot *snapshot)
{
    if (!snapshot)
        return;
    g_ptr_array_unref(snapshot->threads);
    g_free(snapshot->ruby);
    g_free(snapshot);
}

static bool list_threads(struct snapshot *snapshot, const struct ruby *ruby, GArray *ractors)
{
    g_ptr_array_set_size(snapshot->threads, 0);
    if (!ruby_list_ractors(ruby, g_array_set_size(ractors, 0)))
        return false;
    for (guint i = 0; i < ractors->len; i++) {
        g_autoptr(GArray) addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));

        if (!ruby_list_threads(ruby, &g_array_index(ractors, struct ruby_ractor, i), addresses))
            return false;
        for (guint j = 0; j < addresses->len && snapshot->threads->len < RUBY_MAX_THREADS; j++) {
            struct thread_snapshot *thread = g_new0(struct thread_snapshot, 1);
            thread->ractor = i + 1;
            thread->address = g_array_index(addresses, uint64_t, j);
            g_ptr_array_add(snapshot->threads, thread);
        }
    }
    snapshot->ractor_count = ractors->len;
    return true;
}

static void inspect_threads(struct snapshot *snapshot, const struct ruby *ruby,
                            const GArray *ractors)
{
    struct inspector *inspector = inspector_new(ruby);

    for (guint i = 0; i < snapshot->threads->len;) {
        struct thread_snapshot *thread = snapshot->threads->pdata[i];
        const struct ruby_ractor *ractor =
            &g_array_index(ractors, struct ruby_ractor, thread->ractor - 1);

        if (inspector_read(inspector, ractor, thread))
            thread->number = ++i;
        else
            g_ptr_array_remove_index(snapshot->threads, i);
    }
    snapshot->is_stopped = inspector_saw_stop(inspector);
    inspector_free(inspector);
    waits_explain(snapshot, ruby);
}

static bool fill(struct snapshot *snapshot, const struct ruby *ruby, GError **error)
{
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    const unsigned mark = shortage_mark();
    bool is_listed = false;

    snapshot->ruby = ruby_version_text(&ruby->vm->version);
    for (int attempt = 0; attempt < LIST_ATTEMPTS && !is_listed; attempt++)
        is_listed = list_threads(snapshot, ruby, ractors);
    if (is_listed)
        inspect_threads(snapshot, ruby, ractors);

    if (!ruby_vm_is_running(ruby))
        g_set_error(error, RBLOUPE_ERROR, ERROR_NO_PROCESS, "process %d has exited", snapshot->pid);
    else if (shortage_since(mark))
        procfs_set_error(error, shortage_since(mark), snapshot->pid, "threads");
    else if (!is_listed)
        g_set_error(error, RBLOUPE_ERROR, ERROR_UNSUPPORTED, "cannot read process %d: %s",
                    snapshot->pid,
                    ruby->vm->threads.list ? "its threads come and go too fast to list; try again"
                                           : RUBY_NO_THREADS);
    else
        return true;
    return false;
}

struct snapshot *snapshot_take(const struct ruby *ruby, GError **error)
{
    struct snapshot *snapshot = g_new0(struct snapshot, 1);

    snapshot->pid = ruby->memory.pid;
    snapshot->threads = g_ptr_array_new_with_free_func(thread_free);
    if (!fill(snapshot, ruby, error))
        g_clear_pointer(&snapshot, snapshot_free);
    return snapshot;
}
