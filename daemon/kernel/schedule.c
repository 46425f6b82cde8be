#include "kernel/schedule.h"

#include <errno.h>
#include <malloc.h>

#include <bpf/bpf.h>

#include "kernel/instance.h"
#include "kernel/requirements.h"
#include "process/tasks.h"

struct watched_native {
    uint32_t index;
    uint32_t users;
};

struct schedule {
    struct rbloupe_bpf *bpf;
    struct native_thread *natives;
    struct raw_sample *glimpse;
    GHashTable *watches; // by tid
    GArray *free_indexes;
};

static bool start(struct schedule *schedule, const struct kernel *kernel)
{
    struct rbloupe_bpf *bpf = instance_open_beside(kernel_skeleton(kernel));

    schedule->bpf = bpf;
    if (!bpf)
        return false;
    bpf_program__set_autoload(bpf->progs.on_switch, true);
    bpf_program__set_autoload(bpf->progs.on_wakeup, true);
    bpf_program__set_autoload(bpf->progs.on_glimpse, true);
    instance_size_sparse(bpf->maps.native_by_tid, SCHEDULE_MAX_THREADS);
    bpf_map__set_max_entries(bpf->maps.natives, SCHEDULE_MAX_THREADS);
    if (rbloupe_bpf__load(bpf) != 0)
        return false;
    schedule->natives = instance_map(bpf->maps.natives);
    schedule->glimpse = instance_map(bpf->maps.glimpse);
    return schedule->natives && schedule->glimpse;
}

struct schedule *schedule_load(const struct kernel *kernel, GError **error)
{
    struct schedule *schedule = g_new0(struct schedule, 1);

    schedule->watches = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    schedule->free_indexes = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    if (!start(schedule, kernel)) {
        requirements_explain(error, errno, "load the BPF programs for wall time");
        schedule_unload(schedule);
        return NULL;
    }
    malloc_trim(0);
    return schedule;
}

void schedule_unload(struct schedule *schedule)
{
    if (!schedule)
        return;
    if (schedule->bpf) {
        instance_unmap(schedule->bpf->maps.natives, schedule->natives);
        instance_unmap(schedule->bpf->maps.glimpse, schedule->glimpse);
    }
    rbloupe_bpf__destroy(schedule->bpf);
    g_array_unref(schedule->free_indexes);
    g_hash_table_unref(schedule->watches);
    g_free(schedule);
}

bool schedule_attach(struct schedule *schedule, GError **error)
{
    if (rbloupe_bpf__attach(schedule->bpf) == 0)
        return true;
    requirements_explain(error, errno, "follow the scheduler");
    schedule_detach(schedule);
    return false;
}

void schedule_detach(struct schedule *schedule)
{
    rbloupe_bpf__detach(schedule->bpf);
}

void schedule_announce_tick(struct schedule *schedule, int64_t time_ns)
{
    schedule->bpf->bss->next_tick_ns = (uint64_t)time_ns;
}

enum native_state schedule_state_at_tick(const struct schedule *schedule,
                                         const volatile struct native_thread *native)
{
    return native->tick_ns == schedule->bpf->bss->next_tick_ns
               ? (enum native_state)native->state_at_tick
               : NATIVE_UNSEEN;
}

// Until its first switch, only /proc knows. A thread is "sleeping" there from a moment before it
// leaves its CPU, and may yet change its mind, hence the second look.
static bool seed(struct native_thread *native, pid_t pid, pid_t tid)
{
    struct task task;
    __u64 unseen = 0;

    if (!task_read(pid, tid, &task) || (task.state != 'R' && !task_read(pid, tid, &task)))
        return false;
    const union native_status status = {
        .cpu = task.cpu,
        .state = task.state == 'R' ? NATIVE_ON_CPU : NATIVE_ASLEEP,
    };
    __atomic_compare_exchange_n(&native->status.word, &unseen, status.word, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    return true;
}

static uint32_t take_index(struct schedule *schedule)
{
    GArray *spare = schedule->free_indexes;

    if (!spare->len)
        return g_hash_table_size(schedule->watches);
    const uint32_t index = g_array_index(spare, uint32_t, spare->len - 1);
    g_array_set_size(spare, spare->len - 1);
    return index;
}

const volatile struct native_thread *schedule_watch(struct schedule *schedule, pid_t pid, pid_t tid)
{
    struct watched_native *watch = g_hash_table_lookup(schedule->watches, GINT_TO_POINTER(tid));

    if (watch) {
        watch->users++;
        return &schedule->natives[watch->index];
    }
    if (g_hash_table_size(schedule->watches) == SCHEDULE_MAX_THREADS)
        return NULL;
    watch = g_new(struct watched_native, 1);
    *watch = (struct watched_native){.index = take_index(schedule), .users = 1};
    g_hash_table_insert(schedule->watches, GINT_TO_POINTER(tid), watch);

    struct native_thread *native = &schedule->natives[watch->index];
    *native = (struct native_thread){0};
    if (bpf_map__update_elem(schedule->bpf->maps.native_by_tid, &tid, sizeof(tid), &watch->index,
                             sizeof(watch->index), BPF_ANY) == 0 &&
        seed(native, pid, tid))
        return native;
    schedule_unwatch(schedule, tid);
    return NULL;
}

void schedule_unwatch(struct schedule *schedule, pid_t tid)
{
    struct watched_native *watch = g_hash_table_lookup(schedule->watches, GINT_TO_POINTER(tid));

    if (--watch->users)
        return;
    bpf_map__delete_elem(schedule->bpf->maps.native_by_tid, &tid, sizeof(tid), 0);
    g_array_append_val(schedule->free_indexes, watch->index);
    g_hash_table_remove(schedule->watches, GINT_TO_POINTER(tid));
}

enum glimpse_result schedule_glimpse(const struct schedule *schedule, uint32_t cpu, pid_t tid,
                                     uint64_t thread, const struct raw_sample **sample)
{
    const uint64_t request[] = {(uint64_t)tid, thread};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = request, .ctx_size_in = sizeof(request),
                .flags = BPF_F_TEST_RUN_ON_CPU, .cpu = cpu);

    *sample = schedule->glimpse;
    if (bpf_prog_test_run_opts(bpf_program__fd(schedule->bpf->progs.on_glimpse), &run) != 0)
        return GLIMPSE_OTHER_THREAD;
    return run.retval;
}
