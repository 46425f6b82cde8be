#include "kernel/faults.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <malloc.h>
#include <unistd.h>

#include "kernel/instance.h"
#include "kernel/requirements.h"

#define MAX_FAULTING_THREADS 8192

struct faults {
    struct rbloupe_bpf *bpf;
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
    return instance_ring_fd(faults->bpf);
}

uint64_t faults_lost(const struct faults *faults)
{
    return instance_lost(faults->bpf);
}

bool faults_cover(const struct faults *faults, struct thread_events *events, pid_t pid)
{
    const struct thread_event kinds[] = {
        {PERF_COUNT_SW_PAGE_FAULTS_MIN, 1, faults->bpf->progs.on_fault_end},
        {PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1, faults->bpf->progs.on_fault_end},
        {PERF_COUNT_SW_PAGE_FAULTS, 1, faults->bpf->progs.on_fault_begin},
    };

    return thread_events_cover(events, pid, kinds, G_N_ELEMENTS(kinds));
}
