#include "kernel/faults.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernel/instance.h"
#include "kernel/requirements.h"
#include "process/procfs.h"
#include "process/stalls.h"

#define MAX_FAULTING_THREADS 8192
// A thread that starts while the others are being covered may inherit nothing.
#define MAX_LISTINGS 4
// Each takes three descriptors.
#define MAX_THREADS 4096

struct faults {
    struct rbloupe_bpf *bpf;
};

struct fault_events {
    GArray *fds;
    GHashTable *threads;
};

static bool start(struct faults *faults, const struct kernel *kernel)
{
    const struct rbloupe_bpf *timers = kernel_skeleton(kernel);
    struct rbloupe_bpf *bpf = instance_open_beside(timers);

    faults->bpf = bpf;
    if (!bpf)
        return false;
    bpf_program__set_autoload(bpf->progs.on_fault_begin, true);
    bpf_program__set_autoload(bpf->progs.on_fault_end, true);
    bpf_program__set_autoload(bpf->progs.on_area_chosen, true);
    bpf->rodata->settings.for_probes = true;
    bpf->rodata->fault_page_shift = (uint64_t)__builtin_ctz((unsigned)getpagesize());
    bpf->rodata->fault_seed = (uint64_t)g_random_int() << 32 | g_random_int();
    bpf_map__set_max_entries(bpf->maps.samples, bpf_map__max_entries(timers->maps.samples));
    bpf_map__set_max_entries(bpf->maps.open_faults, MAX_FAULTING_THREADS);
    bpf_map__set_max_entries(bpf->maps.unwinders, bpf_map__max_entries(timers->maps.unwinders) *
                                                      FAULT_UNWINDERS_PER_CPU);
    return rbloupe_bpf__load(bpf) == 0 && rbloupe_bpf__attach(bpf) == 0;
}

struct faults *faults_load(const struct kernel *kernel, GError **error)
{
    struct faults *faults = g_new0(struct faults, 1);

    if (!start(faults, kernel)) {
        requirements_explain(error, errno, "load the BPF programs for page faults");
        faults_unload(faults);
        return NULL;
    }
    malloc_trim(0);
    return faults;
}

void faults_unload(struct faults *faults)
{
    if (faults)
        rbloupe_bpf__destroy(faults->bpf);
    g_free(faults);
}

int faults_ring_fd(const struct faults *faults)
{
    return bpf_map__fd(faults->bpf->maps.samples);
}

uint64_t faults_lost(const struct faults *faults)
{
    return *(const volatile __u64 *)&faults->bpf->bss->counters.samples_lost;
}

struct fault_events *fault_events_new(void)
{
    struct fault_events *events = g_rc_box_new(struct fault_events);

    events->fds = g_array_new(FALSE, FALSE, sizeof(int));
    events->threads = g_hash_table_new(NULL, NULL);
    return events;
}

// The call waits for a thread that is in an exec, which a file system can hold up.
static int open_event(const struct perf_event_attr *attributes, pid_t pid, pid_t tid)
{
    if (!stall_enter(stall_subject_of_process(pid)))
        return -1;

    const int fd = (int)syscall(SYS_perf_event_open, attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    stall_leave();
    return fd;
}

static bool add_event(struct fault_events *events, pid_t pid, pid_t tid, uint64_t counter,
                      const struct bpf_program *program)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof(attributes),
                                         .config = counter,
                                         .sample_period = 1,
                                         .sample_type = PERF_SAMPLE_ADDR,
                                         .inherit = true,
                                         .remove_on_exec = true};
    int fd = open_event(&attributes, pid, tid);

    if (fd < 0 && errno == EINVAL) { // before Linux 5.13
        attributes.remove_on_exec = false;
        fd = open_event(&attributes, pid, tid);
    }
    if (fd < 0)
        return false;
    g_array_append_val(events->fds, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) == 0;
}

static bool cover_thread(struct fault_events *events, const struct faults *faults, pid_t pid,
                         pid_t tid)
{
    const struct bpf_program *begin = faults->bpf->progs.on_fault_begin;
    const struct bpf_program *end = faults->bpf->progs.on_fault_end;

    if (g_hash_table_size(events->threads) >= MAX_THREADS) {
        errno = EMFILE;
        return false;
    }
    return (add_event(events, pid, tid, PERF_COUNT_SW_PAGE_FAULTS_MIN, end) &&
            add_event(events, pid, tid, PERF_COUNT_SW_PAGE_FAULTS_MAJ, end) &&
            add_event(events, pid, tid, PERF_COUNT_SW_PAGE_FAULTS, begin)) ||
           errno == ESRCH;
}

bool fault_events_cover(struct fault_events *events, const struct faults *faults, pid_t pid)
{
    for (int listing = 0; listing < MAX_LISTINGS; listing++) {
        g_autoptr(GArray) threads = procfs_list_threads(pid);
        const guint covered = g_hash_table_size(events->threads);

        for (guint i = 0; i < threads->len; i++) {
            const pid_t tid = g_array_index(threads, pid_t, i);

            if (g_hash_table_contains(events->threads, GINT_TO_POINTER(tid)))
                continue;
            if (!cover_thread(events, faults, pid, tid))
                return false;
            g_hash_table_add(events->threads, GINT_TO_POINTER(tid));
        }
        if (g_hash_table_size(events->threads) == covered)
            break;
    }
    return g_hash_table_size(events->threads) > 0;
}

struct fault_events *fault_events_ref(struct fault_events *events)
{
    return g_rc_box_acquire(events);
}

static void close_all(void *data)
{
    const struct fault_events *events = data;

    for (guint i = 0; i < events->fds->len; i++)
        close(g_array_index(events->fds, int, i));
    g_array_unref(events->fds);
    g_hash_table_unref(events->threads);
}

void fault_events_unref(struct fault_events *events)
{
    if (events)
        g_rc_box_release_full(events, close_all);
}
