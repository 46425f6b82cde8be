#include "sampler/requests/sleepers.h"

#include "base/clock.h"
#include "process/tasks.h"
#include "ruby/reader.h"
#include "ruby/thread_peer.h"

// Under this name a target has the time of its search.
#define SOUGHT "sleepers"

struct search {
    const struct stack_namer *namer;
    struct ruby_reader *reader;
    struct peers *peers;
    struct task_ids ids;
    void (*visit)(const struct sleeper *sleeper, void *data);
    void *data;
};

static void examine(struct search *search, uint64_t address)
{
    struct target *target = search->namer->target;
    const struct ruby *ruby = &target->ruby;
    const pid_t pid = ruby->memory.pid;
    struct ruby_thread thread;
    struct sample sample;

    if (!ruby_thread_read(ruby, address, &thread) || !thread.inner_tid)
        return;
    const pid_t tid = task_ids_translate(&search->ids, thread.inner_tid);
    const int64_t switches = task_switches_if_asleep(pid, tid);

    // Again, since it may have changed fibers before it fell asleep.
    if (switches < 0 || !ruby_thread_read(ruby, address, &thread))
        return;
    struct raw_sample *raw = ruby_reader_copy(search->reader, ruby, thread.context, false);

    raw->time_ns = (uint64_t)clock_now_ns();
    raw->instance = target->instance;
    raw->pid = (uint32_t)pid;
    raw->tid = (uint32_t)tid;
    ruby_reader_identify(search->reader, ruby);
    if (!raw->entry_point_count || task_switches_if_asleep(pid, tid) != switches)
        return;
    target_name_sample(target, raw, search->namer->room, &sample);
    if (!labels_find(sample.labels, "endpoint"))
        return;

    g_autofree char *text = ruby_thread_peer(ruby, search->peers, address, tid);
    g_autoptr(GRefString) peer = text ? g_ref_string_new_intern(text) : NULL;
    struct pooled_stack *stack = stack_pool_get(search->namer->pool, target->vm_id, &sample);

    if (task_switches_if_asleep(pid, tid) == switches)
        search->visit(&(struct sleeper){thread.context, tid, switches, sample.labels, stack, peer},
                      search->data);
    pooled_stack_unref(stack);
}

void sleepers_each(const struct stack_namer *namer,
                   void (*visit)(const struct sleeper *sleeper, void *data), void *data)
{
    const struct ruby *ruby = &namer->target->ruby;
    g_autoptr(GArray) ractors = g_array_new(FALSE, FALSE, sizeof(struct ruby_ractor));
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    // First, so that a process that stalls is not tried again.
    g_datalist_set_data(&namer->target->attached, SOUGHT, GSIZE_TO_POINTER(clock_now_ns()));
    if (!ruby->vm->threads.list)
        return;
    // A list that changes meanwhile still has its old threads first, and new ones have run.
    ruby_list_ractors(ruby, ractors);
    for (guint i = 0; i < ractors->len; i++)
        ruby_list_threads(ruby, &g_array_index(ractors, struct ruby_ractor, i), threads);

    struct search search = {
        namer, ruby_reader_new(), peers_new(ruby->memory.pid), task_ids_of(ruby->memory.pid), visit,
        data};
    for (guint i = 0; i < threads->len; i++)
        examine(&search, g_array_index(threads, uint64_t, i));
    task_ids_clear(&search.ids);
    peers_free(search.peers);
    ruby_reader_free(search.reader);
}

int64_t sleepers_sought_ns(struct target *target)
{
    return (int64_t)GPOINTER_TO_SIZE(g_datalist_get_data(&target->attached, SOUGHT));
}
