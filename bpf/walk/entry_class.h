// A hash of a class's name, which shows that it is still the class that the daemon knows.
//
// A class's key changes with each collection that could have freed it. The daemon would have to
// read the name again each time, and a process may exit before it does. The way to the name is only
// a good guess, so the hash counts where it equals that of a name which the daemon read itself.
#pragma once

#include "bpf/walk/identity.h"

#define CLASS_NAME_TAIL_WORDS 8

// `tail` is the name's end, followed by zeros if it is shorter than that. Never 0.
WALK_INLINE __u32 entry_class_hash_tail(const __u64 tail[CLASS_NAME_TAIL_WORDS], __u64 length)
{
    __u64 hash = identity_mix(1, length);

    for (__u32 i = 0; i < CLASS_NAME_TAIL_WORDS; i++)
        hash = identity_mix(hash, tail[i]);
    return (__u32)(hash >> 32) | 1;
}

// 0 if the way leads to no string.
WALK_INLINE __u32 entry_class_hash_name(const struct memory *memory,
                                        const struct walk_layout *layout, __u64 klass)
{
    __u64 tail[CLASS_NAME_TAIL_WORDS] = {0};
    __u64 value = klass;
    struct ruby_object string;
    struct ruby_bytes name;

    for (__u32 i = 0; i < WALK_MAX_NAME_HOPS && i < layout->name_hops; i++) {
        if (!memory_read(memory, value + layout->name_path[i], &value, sizeof(value)))
            return 0;
    }
    if (!walk_object(memory, layout, value, &string) || !walk_string(layout, &string, &name))
        return 0;
    __u64 size = name.length;
    WALK_OPAQUE(size);
    if (size > sizeof(tail))
        size = sizeof(tail);
    return memory_read(memory, name.address + name.length - size, tail, size)
               ? entry_class_hash_tail(tail, name.length)
               : 0;
}
