#include "kernel/instance.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include <glib.h>

#include "kernel/requirements.h"

struct rbloupe_bpf *instance_open(void)
{
    struct rbloupe_bpf *bpf = rbloupe_bpf__open();
    struct bpf_program *program;

    if (!bpf)
        return NULL;
    bpf_object__for_each_program(program, bpf->obj) bpf_program__set_autoload(program, false);

    struct bpf_map *const optional[] = {
        bpf->maps.scope,           bpf->maps.slot_by_pid,    bpf->maps.slots,
        bpf->maps.tallies,         bpf->maps.natives,        bpf->maps.native_by_tid,
        bpf->maps.sampled_until,   bpf->maps.open_faults,    bpf->maps.looks,
        bpf->maps.request_threads, bpf->maps.request_fibers, bpf->maps.request_hints,
        bpf->maps.known_callers};
    for (size_t i = 0; i < G_N_ELEMENTS(optional); i++)
        bpf_map__set_max_entries(optional[i], 1);
    bpf_map__set_max_entries(bpf->maps.samples, (uint32_t)getpagesize());
    return bpf;
}

static bool share(struct bpf_map *ours, const struct bpf_map *theirs)
{
    return bpf_map__reuse_fd(ours, bpf_map__fd(theirs)) == 0;
}

struct rbloupe_bpf *instance_open_beside(const struct rbloupe_bpf *timers)
{
    struct rbloupe_bpf *bpf = instance_open();

    if (!bpf)
        return NULL;
    bpf->rodata->settings = timers->rodata->settings;
    bpf->rodata->settings.omits_callers = false;
    bpf_map__set_max_entries(bpf->maps.unwinders, bpf_map__max_entries(timers->maps.unwinders));
    if (share(bpf->maps.registrations, timers->maps.registrations) &&
        share(bpf->maps.memo, timers->maps.memo) && share(bpf->maps.runs, timers->maps.runs))
        return bpf;

    const int cause = errno;
    rbloupe_bpf__destroy(bpf);
    errno = cause;
    return NULL;
}

int instance_ring_fd(const struct rbloupe_bpf *bpf)
{
    return bpf_map__fd(bpf->maps.samples);
}

uint64_t instance_lost(const struct rbloupe_bpf *bpf)
{
    return *(const volatile __u64 *)&bpf->bss->counters.samples_lost;
}

// Before Linux 6.1 the allocator is not safe in a tracepoint. Loading such a program then makes the
// kernel warn, which is fatal under panic_on_warn.
void instance_size_sparse(struct bpf_map *map, uint32_t entries)
{
    bpf_map__set_max_entries(map, entries);
    if (requirements_have_release(6, 1))
        bpf_map__set_map_flags(map, bpf_map__map_flags(map) | BPF_F_NO_PREALLOC);
}

static size_t size_of(const struct bpf_map *map)
{
    return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

void *instance_map(const struct bpf_map *map)
{
    void *memory =
        mmap(NULL, size_of(map), PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    return memory == MAP_FAILED ? NULL : memory;
}

void instance_unmap(const struct bpf_map *map, void *memory)
{
    if (memory)
        munmap(memory, size_of(map));
}
