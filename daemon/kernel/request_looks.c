#include "kernel/request_looks.h"

#include <errno.h>
#include <malloc.h>

#include <bpf/bpf.h>

#include "kernel/instance.h"
#include "kernel/requirements.h"

struct request_looks {
    struct rbloupe_bpf *bpf;
};

static bool load(struct request_looks *looks, const struct kernel *kernel)
{
    const struct rbloupe_bpf *timers = kernel_skeleton(kernel);
    const uint32_t slots = bpf_map__max_entries(timers->maps.unwinders) * REQUEST_LOOKS_PER_CPU;
    struct rbloupe_bpf *bpf = instance_open_beside(timers);

    looks->bpf = bpf;
    if (!bpf)
        return false;
    bpf_program__set_autoload(bpf->progs.on_request_call, true);
    bpf_program__set_autoload(bpf->progs.on_request_timer, true);
    bpf_program__set_autoload(bpf->progs.on_request_switch, true);
    bpf_program__set_autoload(bpf->progs.on_request_wakeup, true);
    bpf_map__set_max_entries(bpf->maps.samples, bpf_map__max_entries(timers->maps.samples) / 2);
    bpf->rodata->settings.wake_bytes /= 2;
    bpf_map__set_max_entries(bpf->maps.unwinders, slots);
    bpf_map__set_max_entries(bpf->maps.looks, slots);
    instance_size_sparse(bpf->maps.request_threads, REQUEST_MAX_THREADS);
    instance_size_sparse(bpf->maps.request_fibers, REQUEST_MAX_FIBERS);
    bpf_map__set_max_entries(bpf->maps.request_hints, REQUEST_HINTS);
    return rbloupe_bpf__load(bpf) == 0;
}

struct request_looks *request_looks_load(const struct kernel *kernel, GError **error)
{
    struct request_looks *looks = g_new0(struct request_looks, 1);

    if (!load(looks, kernel)) {
        requirements_explain(error, errno, "load the BPF programs for requests");
        request_looks_unload(looks);
        return NULL;
    }
    malloc_trim(0);
    return looks;
}

void request_looks_unload(struct request_looks *looks)
{
    if (looks)
        rbloupe_bpf__destroy(looks->bpf);
    g_free(looks);
}

int request_looks_ring_fd(const struct request_looks *looks)
{
    return instance_ring_fd(looks->bpf);
}

uint64_t request_looks_lost(const struct request_looks *looks)
{
    return instance_lost(looks->bpf);
}

int64_t request_looks_tick_ns(const struct request_looks *looks)
{
    return looks->bpf->rodata->settings.tick_ns;
}

static bool attach(struct bpf_link **link, const struct bpf_program *program)
{
    if (!*link)
        *link = bpf_program__attach(program);
    return *link != NULL;
}

bool request_looks_start(struct request_looks *looks, GError **error)
{
    struct rbloupe_bpf *bpf = looks->bpf;

    if (attach(&bpf->links.on_request_wakeup, bpf->progs.on_request_wakeup) &&
        attach(&bpf->links.on_request_switch, bpf->progs.on_request_switch) &&
        attach(&bpf->links.on_request_timer, bpf->progs.on_request_timer))
        return true;
    requirements_explain(error, errno, "follow the scheduler for requests");
    request_looks_stop(looks);
    return false;
}

bool request_looks_watch_calls(struct request_looks *looks, bool wanted, GError **error)
{
    struct rbloupe_bpf *bpf = looks->bpf;

    if (wanted && !attach(&bpf->links.on_request_call, bpf->progs.on_request_call)) {
        requirements_explain(error, errno, "follow system calls for requests");
        return false;
    }
    bpf->bss->calls_are_watched = wanted;
    if (!wanted)
        g_clear_pointer(&bpf->links.on_request_call, bpf_link__destroy);
    return true;
}

static void empty(const struct bpf_map *map)
{
    struct request_fiber_key key; // the largest

    for (uint32_t left = bpf_map__max_entries(map);
         left && bpf_map_get_next_key(bpf_map__fd(map), NULL, &key) == 0; left--)
        bpf_map_delete_elem(bpf_map__fd(map), &key);
}

void request_looks_stop(struct request_looks *looks)
{
    struct rbloupe_bpf *bpf = looks->bpf;

    if (!bpf->links.on_request_wakeup)
        return;
    bpf->bss->calls_are_watched = false;
    rbloupe_bpf__detach(bpf);
    empty(bpf->maps.request_threads);
    empty(bpf->maps.request_fibers);
    bpf->bss->hint_seed = (uint64_t)g_random_int() << 32 | g_random_int();
}

bool request_looks_have_fiber(const struct request_looks *looks,
                              const struct request_fiber_key *key)
{
    const struct bpf_map *fibers = looks->bpf->maps.request_fibers;
    g_autofree void *value = g_malloc(bpf_map__value_size(fibers));

    return bpf_map_lookup_elem(bpf_map__fd(fibers), key, value) == 0;
}

void request_looks_forget_fiber(const struct request_looks *looks,
                                const struct request_fiber_key *key)
{
    bpf_map_delete_elem(bpf_map__fd(looks->bpf->maps.request_fibers), key);
}
