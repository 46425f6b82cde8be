#include "kernel/kernel.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "kernel/instance.h"
#include "kernel/requirements.h"
#include "process/procfs.h"

// Both grow with the CPUs, as the samples and the busy processes do.
#define RING_BYTES_PER_CPU (256U << 10)
#define MIN_RING_BYTES     (2U << 20)
#define MAX_RING_BYTES     (16U << 20)
#define MEMO_SETS_PER_CPU  (2U << 10)
#define MIN_MEMO_SETS      (32U << 10)
#define MAX_MEMO_SETS      (256U << 10)
#define MEMO_SETS_PER_RUN  2
#define THREADS_PER_CPU    256
#define MIN_THREADS        (2U << 10)
#define MAX_THREADS        (32U << 10)
#define MAX_SCOPE          16384

struct kernel {
    struct rbloupe_bpf *bpf;
    struct ring_buffer *ring;
    uint8_t *positions; // the ring's first two pages: its consumer's and its producer's
    struct callers_set *known_callers;
    raw_sample_fn receive;
    void *data;
    GSList *event_rings;
    int64_t drain_until_ns;
};

struct event_ring {
    const struct kernel *kernel;
    raw_event_fn receive;
    void *data;
};

struct record_ring {
    const struct kernel *kernel;
    raw_record_fn receive;
    void *data;
};

__attribute__((format(printf, 2, 0))) static int print_libbpf(enum libbpf_print_level level,
                                                              const char *format, va_list arguments)
{
    return level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static uint32_t size_for_cpus(uint32_t cpus, uint32_t per_cpu, uint32_t least, uint32_t most)
{
    uint32_t size = least;

    while (size < most && size / per_cpu < cpus)
        size *= 2;
    return size;
}

// The coarse clocks move once in each.
static uint32_t scheduler_tick_ns(void)
{
    struct timespec resolution = {0};

    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    return (uint32_t)resolution.tv_nsec;
}

static void configure(struct rbloupe_bpf *bpf, bool scoped, int64_t period_ns,
                      uint32_t pid_namespace)
{
    const uint32_t cpus = (uint32_t)MAX(libbpf_num_possible_cpus(), 1);
    const uint32_t ring = size_for_cpus(cpus, RING_BYTES_PER_CPU, MIN_RING_BYTES, MAX_RING_BYTES);
    const uint32_t sets = size_for_cpus(cpus, MEMO_SETS_PER_CPU, MIN_MEMO_SETS, MAX_MEMO_SETS);

    bpf->rodata->settings = (struct settings){
        .pid_namespace = pid_namespace,
        .scoped = scoped,
        .wake_bytes = ring / 4,
        .memo_mask = sets - 1,
        .run_mask = sets / MEMO_SETS_PER_RUN - 1,
        .omits_callers = true,
        .period_ns = (uint32_t)period_ns,
        .tick_ns = scheduler_tick_ns(),
    };
    bpf_map__set_max_entries(bpf->maps.unwinders, cpus);
    bpf_map__set_max_entries(bpf->maps.samples, ring);
    bpf_map__set_max_entries(bpf->maps.known_callers, CALLERS_SETS);
    bpf_map__set_max_entries(bpf->maps.memo, sets);
    bpf_map__set_max_entries(bpf->maps.runs, sets / MEMO_SETS_PER_RUN);
    bpf_map__set_max_entries(bpf->maps.sampled_until,
                             size_for_cpus(cpus, THREADS_PER_CPU, MIN_THREADS, MAX_THREADS));
    if (scoped)
        bpf_map__set_max_entries(bpf->maps.scope, MAX_SCOPE);
    bpf_program__set_autoload(bpf->progs.on_timer, true);
    bpf_program__set_autoload(bpf->progs.on_fork, true);
    bpf_program__set_autoload(bpf->progs.on_exec, true);
    bpf_program__set_autoload(bpf->progs.on_exit_thread, true);
    bpf_program__set_autoload(bpf->progs.on_hotplug_step, true);
}

static bool is_whole(const struct raw_sample *sample, size_t size)
{
    return size >= RAW_SAMPLE_SIZE(0) &&
           size == RAW_SAMPLE_SIZE(sample->depth) + sample->native_size;
}

// Stops the drain, which samples that come faster than we name them would keep going.
static int go_on_after(const struct kernel *kernel, const struct raw_sample *sample)
{
    return (int64_t)sample->time_ns > kernel->drain_until_ns ? -EAGAIN : 0;
}

static int on_record(void *data, void *record, size_t size)
{
    const struct kernel *kernel = data;

    if (!is_whole(record, size))
        return 0;
    kernel->receive(record, kernel->data);
    return go_on_after(kernel, record);
}

static int on_event(void *data, void *record, size_t size)
{
    const struct event_ring *ring = data;
    const struct raw_event *event = record;
    const struct raw_sample *sample = (const struct raw_sample *)(event + 1);

    if (size < sizeof(*event) || !is_whole(sample, size - sizeof(*event)))
        return 0;
    ring->receive(event, sample, ring->data);
    return go_on_after(ring->kernel, sample);
}

static int on_own_record(void *data, void *record, size_t size)
{
    const struct record_ring *ring = data;

    return ring->receive(record, size, ring->data) > ring->kernel->drain_until_ns ? -EAGAIN : 0;
}

static bool start(struct kernel *kernel, bool scoped, int64_t period_ns, uint32_t pid_namespace)
{
    kernel->bpf = instance_open();
    if (!kernel->bpf)
        return false;
    configure(kernel->bpf, scoped, period_ns, pid_namespace);
    if (rbloupe_bpf__load(kernel->bpf) != 0 || rbloupe_bpf__attach(kernel->bpf) != 0)
        return false;

    void *positions = mmap(NULL, 2 * (size_t)getpagesize(), PROT_READ, MAP_SHARED,
                           bpf_map__fd(kernel->bpf->maps.samples), 0);
    if (positions == MAP_FAILED)
        return false;
    kernel->positions = positions;
    kernel->known_callers = instance_map(kernel->bpf->maps.known_callers);
    if (!kernel->known_callers)
        return false;
    kernel->ring =
        ring_buffer__new(bpf_map__fd(kernel->bpf->maps.samples), on_record, kernel, NULL);
    return kernel->ring != NULL;
}

struct kernel *kernel_load(bool scoped, int64_t period_ns, raw_sample_fn receive, void *data,
                           GError **error)
{
    uint32_t pid_namespace;

    libbpf_set_print(log_is_debugging() ? print_libbpf : NULL);
    if (!procfs_own_pid_namespace(&pid_namespace, error))
        return NULL;

    struct kernel *kernel = g_new0(struct kernel, 1);
    kernel->receive = receive;
    kernel->data = data;
    if (!start(kernel, scoped, period_ns, pid_namespace)) {
        requirements_explain(error, errno, "load the BPF programs");
        kernel_unload(kernel);
        return NULL;
    }
    malloc_trim(0); // libbpf has parsed megabytes of the kernel's types
    return kernel;
}

void kernel_unload(struct kernel *kernel)
{
    if (!kernel)
        return;
    ring_buffer__free(kernel->ring);
    g_slist_free_full(kernel->event_rings, g_free);
    if (kernel->positions)
        munmap(kernel->positions, 2 * (size_t)getpagesize());
    if (kernel->known_callers)
        instance_unmap(kernel->bpf->maps.known_callers, kernel->known_callers);
    rbloupe_bpf__destroy(kernel->bpf);
    g_free(kernel);
}

const struct bpf_program *kernel_timer_program(const struct kernel *kernel)
{
    return kernel->bpf->progs.on_timer;
}

struct callers_set *kernel_known_callers(const struct kernel *kernel)
{
    return kernel->known_callers;
}

int64_t kernel_period_ns(const struct kernel *kernel)
{
    return kernel->bpf->rodata->settings.period_ns;
}

const struct rbloupe_bpf *kernel_skeleton(const struct kernel *kernel)
{
    return kernel->bpf;
}

bool kernel_add_events(struct kernel *kernel, int ring_fd, raw_event_fn receive, void *data)
{
    struct event_ring *ring = g_new(struct event_ring, 1);

    *ring = (struct event_ring){kernel, receive, data};
    kernel->event_rings = g_slist_prepend(kernel->event_rings, ring);
    return ring_buffer__add(kernel->ring, ring_fd, on_event, ring) == 0;
}

bool kernel_add_records(struct kernel *kernel, int ring_fd, raw_record_fn receive, void *data)
{
    struct record_ring *ring = g_new(struct record_ring, 1);

    *ring = (struct record_ring){kernel, receive, data};
    kernel->event_rings = g_slist_prepend(kernel->event_rings, ring);
    return ring_buffer__add(kernel->ring, ring_fd, on_own_record, ring) == 0;
}

int kernel_fd(const struct kernel *kernel)
{
    return ring_buffer__epoll_fd(kernel->ring);
}

bool kernel_drain(struct kernel *kernel)
{
    // CPUs finish their samples slightly out of order.
    kernel->drain_until_ns = clock_now_ns() + 2 * NS_PER_MS;
    return ring_buffer__consume(kernel->ring) >= 0;
}

double kernel_ring_fullness(const struct kernel *kernel)
{
    const uint64_t consumed = *(const volatile uint64_t *)kernel->positions;
    const uint64_t produced = *(const volatile uint64_t *)(kernel->positions + getpagesize());

    return (double)(produced - consumed) / bpf_map__max_entries(kernel->bpf->maps.samples);
}

struct counters kernel_counters(const struct kernel *kernel)
{
    const volatile struct counters *counters = &kernel->bpf->bss->counters;

    return *counters;
}

bool kernel_register(struct kernel *kernel, pid_t pid, const struct registration *registration)
{
    return bpf_map__update_elem(kernel->bpf->maps.registrations, &pid, sizeof(pid), registration,
                                sizeof(*registration), BPF_ANY) == 0;
}

void kernel_unregister(struct kernel *kernel, pid_t pid)
{
    bpf_map__delete_elem(kernel->bpf->maps.registrations, &pid, sizeof(pid), 0);
}

bool kernel_find_registration(const struct kernel *kernel, pid_t pid,
                              struct registration *registration)
{
    return bpf_map__lookup_elem(kernel->bpf->maps.registrations, &pid, sizeof(pid), registration,
                                sizeof(*registration), 0) == 0;
}

void kernel_want_native(struct kernel *kernel, pid_t pid, bool wanted)
{
    struct registration registration;

    if (!kernel_find_registration(kernel, pid, &registration) ||
        registration.wants_native == wanted)
        return;
    registration.wants_native = wanted;
    bpf_map__update_elem(kernel->bpf->maps.registrations, &pid, sizeof(pid), &registration,
                         sizeof(registration), BPF_EXIST);
}

void kernel_ignore_servers(struct kernel *kernel, pid_t pid)
{
    struct registration registration;

    if (!kernel_find_registration(kernel, pid, &registration) || registration.ignores_servers)
        return;
    registration.ignores_servers = true;
    registration.least_depth = 0;
    bpf_map__update_elem(kernel->bpf->maps.registrations, &pid, sizeof(pid), &registration,
                         sizeof(registration), BPF_EXIST);
}

bool kernel_scope_add(struct kernel *kernel, pid_t pid)
{
    const uint32_t member = 1;

    return bpf_map__update_elem(kernel->bpf->maps.scope, &pid, sizeof(pid), &member, sizeof(member),
                                BPF_ANY) == 0;
}

void kernel_scope_remove(struct kernel *kernel, pid_t pid)
{
    bpf_map__delete_elem(kernel->bpf->maps.scope, &pid, sizeof(pid), 0);
}

bool kernel_scope_contains(const struct kernel *kernel, pid_t pid)
{
    uint32_t member;

    return !kernel->bpf->rodata->settings.scoped ||
           bpf_map__lookup_elem(kernel->bpf->maps.scope, &pid, sizeof(pid), &member, sizeof(member),
                                0) == 0;
}

GArray *kernel_scope_list(const struct kernel *kernel)
{
    const struct bpf_map *scope = kernel->bpf->maps.scope;
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    pid_t pid;

    // A member that exits meanwhile restarts the listing, hence the bound.
    while (pids->len < 2 * bpf_map__max_entries(scope) &&
           bpf_map__get_next_key(scope, pids->len ? &pid : NULL, &pid, sizeof(pid)) == 0)
        g_array_append_val(pids, pid);
    return pids;
}
