#include "kernel/probes.h"

#include <errno.h>
#include <malloc.h>

#include "kernel/instance.h"
#include "kernel/requirements.h"
#include "kernel/uprobes.h"

#define BURST_RING_BYTES (64U << 20)

struct probes {
    struct rbloupe_bpf *bpf;
    bool uses_multi_links;
    struct trap_costs trap_costs;
    struct probe_slot *slots;
    struct probe_tally *tallies;
    bool is_taken[PROBE_MAX_PROCESSES];
};

static void configure(const struct probes *probes, const struct rbloupe_bpf *timers,
                      bool for_bursts)
{
    struct rbloupe_bpf *bpf = probes->bpf;
    const uint32_t ring =
        for_bursts ? BURST_RING_BYTES : bpf_map__max_entries(timers->maps.samples);

    bpf_program__set_autoload(bpf->progs.on_probe, true);
    bpf_program__set_autoload(bpf->progs.on_watch, true);
    bpf_program__set_autoload(bpf->progs.on_probed_exit, true);
    if (probes->uses_multi_links)
        bpf_program__set_expected_attach_type(bpf->progs.on_probe, UPROBES_MULTI_ATTACH_TYPE);
    bpf->rodata->settings.for_probes = true;
    bpf_map__set_max_entries(bpf->maps.samples, ring);
    bpf_map__set_max_entries(bpf->maps.slot_by_pid, PROBE_MAX_PROCESSES);
    bpf_map__set_max_entries(bpf->maps.slots, PROBE_MAX_PROCESSES);
    bpf_map__set_max_entries(bpf->maps.tallies, PROBE_TALLIES);
    bpf_map__set_max_entries(bpf->maps.unwinders, bpf_map__max_entries(timers->maps.unwinders) *
                                                      PROBE_UNWINDERS_PER_CPU);
}

static bool start(struct probes *probes, const struct kernel *kernel, bool for_bursts)
{
    probes->uses_multi_links = uprobes_have_multi_links();
    probes->bpf = instance_open_beside(kernel_skeleton(kernel));
    if (!probes->bpf)
        return false;
    configure(probes, kernel_skeleton(kernel), for_bursts);
    if (rbloupe_bpf__load(probes->bpf) != 0 || rbloupe_bpf__attach(probes->bpf) != 0)
        return false;
    probes->slots = instance_map(probes->bpf->maps.slots);
    probes->tallies = instance_map(probes->bpf->maps.tallies);
    return probes->slots && probes->tallies;
}

struct probes *probes_load(const struct kernel *kernel, bool for_bursts, GError **error)
{
    struct probes *probes = g_new0(struct probes, 1);

    if (!start(probes, kernel, for_bursts)) {
        requirements_explain(error, errno, "load the BPF program for probes");
        probes_unload(probes);
        return NULL;
    }
    probes->trap_costs = trap_costs_measure(probes_program_fd(probes), probes->uses_multi_links);
    malloc_trim(0);
    return probes;
}

void probes_unload(struct probes *probes)
{
    if (!probes)
        return;
    if (probes->bpf) {
        instance_unmap(probes->bpf->maps.slots, probes->slots);
        instance_unmap(probes->bpf->maps.tallies, probes->tallies);
    }
    rbloupe_bpf__destroy(probes->bpf);
    g_free(probes);
}

int probes_program_fd(const struct probes *probes)
{
    return bpf_program__fd(probes->bpf->progs.on_probe);
}

int probes_watch_program_fd(const struct probes *probes)
{
    return bpf_program__fd(probes->bpf->progs.on_watch);
}

bool probes_use_multi_links(const struct probes *probes)
{
    return probes->uses_multi_links;
}

const struct trap_costs *probes_trap_costs(const struct probes *probes)
{
    return &probes->trap_costs;
}

int probes_ring_fd(const struct probes *probes)
{
    return instance_ring_fd(probes->bpf);
}

uint64_t probes_lost(const struct probes *probes)
{
    return instance_lost(probes->bpf);
}

const volatile struct probe_tally *probes_tallies(const struct probes *probes)
{
    return probes->tallies;
}

volatile struct probe_slot *probes_add_process(struct probes *probes, pid_t pid)
{
    uint32_t index = 0;

    while (index < PROBE_MAX_PROCESSES && probes->is_taken[index])
        index++;
    if (index == PROBE_MAX_PROCESSES)
        return NULL;
    probes->slots[index] = (struct probe_slot){0};
    if (bpf_map__update_elem(probes->bpf->maps.slot_by_pid, &pid, sizeof(pid), &index,
                             sizeof(index), BPF_ANY) != 0)
        return NULL;
    probes->is_taken[index] = true;
    return &probes->slots[index];
}

void probes_remove_process(struct probes *probes, pid_t pid, volatile struct probe_slot *slot)
{
    bpf_map__delete_elem(probes->bpf->maps.slot_by_pid, &pid, sizeof(pid), 0);
    probes->is_taken[slot - probes->slots] = false;
}
