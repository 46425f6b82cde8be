#include "sampler/probes/support.h"

#include "process/tasks.h"

#define NOT_FOUND                                                                                  \
    "the function to probe was not found in its Ruby's code; build Ruby with --enable-dtrace, or " \
    "keep its symbols"
#define NO_FIRST_THREAD                                                                            \
    "its first thread has exited, and the kernel keeps a process's probes by that thread"

static const enum probe_kind probe_kinds[PROFILE_TYPE_COUNT] = {
    [PROFILE_GC] = PROBE_GC,
    [PROFILE_ALLOC] = PROBE_ALLOC,
    [PROFILE_EXCEPTIONS] = PROBE_EXCEPTIONS,
    [PROFILE_REQUIRE] = PROBE_REQUIRE,
    [PROFILE_CALLS] = PROBE_CALLS,
    [PROFILE_RETAINED] = PROBE_ALLOC,
};

void support_narrow_search(const struct sampler_options *options)
{
    const struct profile_type *type = options->only_type;
    const uint32_t calls = 1U << PROBE_CALLS | 1U << PROBE_RETURNS;
    uint32_t kinds = options->forbids_calls ? ~calls : ~0U;

    if (type && (options->extension_socket || g_strcmp0(type->source, "probes") != 0))
        kinds = 0;
    else if (type && type->with_extension)
        kinds = calls;
    else if (type) // a require that raises may show only as an exception
        kinds = 1U << probe_kinds[type->kind] | (type->kind == PROFILE_REQUIRE) << PROBE_EXCEPTIONS;
    ruby_sites_search_only(kinds);
}

static bool lacks_counter(const struct ruby_vm *vm, enum probe_kind kind, enum site_source source)
{
    return (kind == PROBE_ALLOC && !vm->counters.allocations) ||
           (kind == PROBE_GC && source == SOURCE_UPROBE && !vm->counters.gc_ns[0]);
}

enum site_source support_source(const struct target *target, enum probe_kind kind)
{
    const struct ruby_image *image = target->image;
    const enum site_source source =
        image && !image->is_refuted[kind] ? image->binary.sites.sources[kind] : SOURCE_NONE;

    return target->ruby.vm && lacks_counter(target->ruby.vm, kind, source) ? SOURCE_NONE : source;
}

void support_weigh_places(struct ruby_image *image, const volatile struct probe_slot *slot)
{
    for (uint32_t i = 0; i < image->binary.sites.count; i++)
        image->is_refuted[image->binary.sites.sites[i].place.site >> PROBE_KIND_SHIFT] |=
            slot->places[i].credit < 0;
}

static const char *obstacle_of(const struct target *target, enum probe_kind kind)
{
    const struct ruby_sites *sites = &target->image->binary.sites;
    const struct ruby_vm *vm = target->ruby.vm;

    if (target->image->is_refuted[kind])
        return SUPPORT_REFUTED;
    if (kind >= PROBE_CALLS)
        return sites->has_usdt
                   ? "its Ruby's USDT probes on calls are missing or of an unknown form"
                   : "its Ruby has no USDT probes, which only builds with --enable-dtrace have; "
                     "launch it with `rbloupe record -t calls -- CMD`, which needs none";
    if (!ruby_layout_is_exact(vm->layout, &vm->version))
        return "its Ruby is newer than this rbloupe; upgrade rbloupe";
    if (sites->sources[kind] || kind == PROBE_GC)
        return "its collector was not found; Ruby's default collector is the one that rbloupe "
               "knows";
    if (kind == PROBE_ALLOC && !vm->layout->page.size_log)
        return "its Ruby allocates from free regions, which rbloupe cannot follow yet";
    if (kind == PROBE_ALLOC)
        return "the place where its allocator takes a heap page was not found in its Ruby's code";
    return sites->has_symbols ? "its Ruby has no USDT probes, and its compiler has inlined or "
                                "reshaped the function to probe instead"
                              : NOT_FOUND;
}

struct type_support support_of(const struct target *target, const struct profile_type *type)
{
    const enum profile_kind kind = type->kind;
    const enum probe_kind probe = type == &call_steps_type ? PROBE_RETURNS : probe_kinds[kind];

    if (target->status != PROCESS_PROFILING)
        return (struct type_support){0};

    const enum site_source source = support_source(target, probe);
    if (source && tasks_outlive_first(target->ruby.memory.pid))
        return (struct type_support){.obstacle = NO_FIRST_THREAD};
    if (source)
        return (struct type_support){.source = source == SOURCE_USDT ? "usdt" : "uprobe"};
    if (kind == PROFILE_GC && target->ruby.vm->walk.gc_flags)
        return (struct type_support){.source = "sampling"};
    return (struct type_support){.obstacle = obstacle_of(target, probe)};
}
