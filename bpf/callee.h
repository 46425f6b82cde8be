// Tells `File.size` from `File#size` when a C method is about to be called.
//
// The probe gives both as "File" and "size", and fires before there is a frame. But the interpreter
// has the method entry in hand, in a register or on its own stack: it is the one whose name lies at
// the very address that the probe gave.
#pragma once

#include "bpf/arch.h"
#include "bpf/unwind.h"

#define CANDIDATE_REGISTERS 12

static __always_inline __u64 callee_array_at(const struct walk_layout *layout, __u64 value,
                                             __u64 index)
{
    struct ruby_object array;

    if (!walk_object(NULL, layout, value, &array))
        return 0;
    const __u64 first = array.words[0] & RUBY_ARRAY_EMBEDDED
                            ? array.address + ARRAY_FIRST * sizeof(value)
                            : array.words[ARRAY_POINTER];
    return memory_read(NULL, first + index * sizeof(value), &value, sizeof(value)) ? value : 0;
}

// Returns the entry's owner if it is the method with that name, else 0.
static __always_inline __u64 callee_owner(const struct walk_layout *layout, __u64 candidate,
                                          __u64 names, __u64 name)
{
    struct ruby_object object;
    struct ruby_bytes bytes;
    __u64 id;

    if (!walk_object(NULL, layout, candidate, &object) || walk_imemo(&object) != RUBY_IMEMO_ENTRY ||
        !memory_read(NULL, object.words[ENTRY_DEFINITION] + DEFINITION_ORIGINAL_ID * sizeof(id),
                     &id, sizeof(id)))
        return 0;
    const __u64 owner = object.words[ENTRY_OWNER];
    const __u64 serial = id <= RUBY_MAX_OPERATOR_ID ? id : id >> RUBY_ID_SCOPE_BITS;
    const __u64 chunk = callee_array_at(layout, names, serial / RUBY_IDS_PER_CHUNK);
    const __u64 string =
        callee_array_at(layout, chunk, serial % RUBY_IDS_PER_CHUNK * RUBY_SLOTS_PER_ID);

    return walk_object(NULL, layout, string, &object) && walk_string(layout, &object, &bytes) &&
                   bytes.address == name
               ? owner
               : 0;
}

// Returns whether the candidate is the callee.
__noinline int callee_try(__u32 cpu, __u64 index, __u64 names, __u64 name)
{
    struct unwinder *unwinder = bpf_map_lookup_elem(&unwinders, &cpu);
    struct ruby_object owner;

    if (!unwinder || index >= PROBE_CANDIDATES)
        return false;
    const struct walk_layout *layout = &unwinder->walk.layout;
    if (!walk_object(NULL, layout, callee_owner(layout, unwinder->candidates[index], names, name),
                     &owner))
        return false;
    if (walk_is_singleton(layout, &owner))
        unwinder->walk.event.flags |= EVENT_IS_SINGLETON;
    return true;
}

static __always_inline void callee_gather(struct unwinder *unwinder, const __u64 *registers)
{
    bpf_probe_read_kernel(unwinder->candidates, CANDIDATE_REGISTERS * sizeof(__u64),
                          registers + ARCH_PRESERVED_WORD);
    memory_read(NULL, registers[ARCH_SP_WORD], &unwinder->candidates[CANDIDATE_REGISTERS],
                (PROBE_CANDIDATES - CANDIDATE_REGISTERS) * sizeof(__u64));
}

__noinline int callee_find(__u32 cpu, __u64 symbol_names, __u64 name)
{
    __u64 names;

    if (!memory_read(NULL, symbol_names, &names, sizeof(names)))
        return 0;
    for (__u32 i = 0; i < PROBE_CANDIDATES && !callee_try(cpu, i, names, name); i++)
        continue;
    return 0;
}
