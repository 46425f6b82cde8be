#include "inspect/threads/snapshot.h"

#include "base/error.h"
#include "inspect/threads/frame_values.h"
#include "inspect/threads/inspector.h"
#include "inspect/threads/request_start.h"
#include "inspect/threads/waits.h"
#include "process/procfs.h"
#include "process/shortage.h"

#define LIST_ATTEMPTS   100
#define MAX_VALUE_BYTES (32 << 20)

// What it takes to say more of a thread than its stack.
struct details {
    const struct ruby *ruby;
    const struct snapshot_options *options;
    struct ruby_values *values; // NULL until one needs it
    int64_t bytes_left;
};

static void thread_free(void *item)
{
    struct thread_snapshot *thread = item;

    g_clear_pointer(&thread->frames, g_ptr_array_unref);
    g_clear_pointer(&thread->controls, g_array_unref);
    g_clear_pointer(&thread->values, g_ptr_array_unref);
    g_free(thread->endpoint);
    g_free(thread->peer);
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

static int64_t time_in_request(struct details *details, const struct thread_snapshot *thread)
{
    const struct known_starts *known = details->options->starts;
    int64_t start_ns;

    if (request_start_may_be_known(thread)) {
        if (!details->values)
            details->values = ruby_values_new(details->ruby, NULL);
        if (details->values && request_start_find(details->values, thread, &start_ns))
            return thread->read_ns - start_ns;
    }
    for (uint32_t i = 0; known && thread->endpoint && i < known->count; i++) {
        if (known->items[i].context == thread->context &&
            known->items[i].start_ns <= thread->read_ns)
            return thread->read_ns - known->items[i].start_ns;
    }
    return -1;
}

static void add_details(struct details *details, struct thread_snapshot *thread)
{
    thread->request_ns = time_in_request(details, thread);
    if (details->options->wants_values)
        thread->values = frame_values_read(details->values, thread, &details->bytes_left);
}

static void inspect_threads(struct snapshot *snapshot, struct details *details,
                            const GArray *ractors)
{
    const struct ruby *ruby = details->ruby;
    struct inspector *inspector = inspector_new(ruby);

    for (guint i = 0; i < snapshot->threads->len;) {
        struct thread_snapshot *thread = snapshot->threads->pdata[i];
        const struct ruby_ractor *ractor =
            &g_array_index(ractors, struct ruby_ractor, thread->ractor - 1);

        if (inspector_read(inspector, ractor, thread)) {
            thread->number = ++i;
            add_details(details, thread);
        } else {
            g_ptr_array_remove_index(snapshot->threads, i);
        }
    }
    snapshot->lacks_values = details->bytes_left <= 0;
    snapshot->is_stopped = inspector_saw_stop(inspector);
    inspector_free(inspector);
    waits_explain(snapshot, ruby);
}

static bool fill(struct snapshot *snapshot, struct details *details, GError **error)
{
    const struct ruby *ruby = details->ruby;
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    const unsigned mark = shortage_mark();
    bool is_listed = false;

    snapshot->ruby = ruby_version_text(&ruby->vm->version);
    for (int attempt = 0; attempt < LIST_ATTEMPTS && !is_listed; attempt++)
        is_listed = list_threads(snapshot, ruby, ractors);
    if (is_listed)
        inspect_threads(snapshot, details, ractors);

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

struct snapshot *snapshot_take(const struct ruby *ruby, const struct snapshot_options *options,
                               GError **error)
{
    struct details details = {ruby, options, NULL, MAX_VALUE_BYTES};

    if (options->wants_values)
        details.values = ruby_values_new(ruby, error);
    if (options->wants_values && !details.values)
        return NULL;

    struct snapshot *snapshot = g_new0(struct snapshot, 1);
    snapshot->pid = ruby->memory.pid;
    snapshot->threads = g_ptr_array_new_with_free_func(thread_free);
    if (!fill(snapshot, &details, error))
        g_clear_pointer(&snapshot, snapshot_free);
    ruby_values_free(details.values);
    return snapshot;
}
