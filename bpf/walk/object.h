// Reading Ruby objects, in the kernel, the daemon and the extension alike.
#pragma once

#include "bpf/records.h"

#define WALK_INLINE static inline __attribute__((always_inline, unused))

// The one thing that the walk asks of its host.
#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct memory; // always the current process's

WALK_INLINE bool memory_read(const struct memory *memory, __u64 address, void *to, __u32 size)
{
    (void)memory;
    return bpf_probe_read_user(to, size, (const void *)address) == 0;
}

// Makes the compiler keep a bounds check in the form that the verifier follows.
#define WALK_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#elif defined(WALK_IN_RUBY)
#include <stddef.h>

struct memory; // always our own, and only what the VM holds on to

WALK_INLINE const __u64 *walk_words(__u64 address)
{
    return (const __u64 *)address;
}

WALK_INLINE bool memory_read(const struct memory *memory, __u64 address, void *to, __u32 size)
{
    (void)memory;
    if (address)
        __builtin_memcpy(to, walk_words(address), size);
    return address != 0;
}

#define WALK_OPAQUE(value) ((void)0)
#else
#include "process/memory.h"

#define WALK_OPAQUE(value) ((void)0)
#endif

#define WALK_MAX_EXTENSIONS 8 // a singleton class, and the modules that extend its object

struct ruby_object {
    __u64 address; // where it is now, which differs from the reference if it was moved
    __u64 words[RUBY_OBJECT_WORDS];
};

struct ruby_bytes {
    __u64 address;
    __u64 length;
};

// False for nil, false, numbers and symbols as for the null page.
WALK_INLINE bool walk_is_pointer(__u64 value)
{
    return value >= 4096 && (value & 7) == 0;
}

WALK_INLINE __u64 walk_type(const struct ruby_object *object)
{
    return object->words[0] & RUBY_TYPE_MASK;
}

WALK_INLINE __u64 walk_imemo(const struct ruby_object *object)
{
    return object->words[0] & RUBY_IMEMO_MASK;
}

// Whether only a major collection can free it.
WALK_INLINE bool walk_is_old(const struct walk_layout *layout, const struct ruby_object *object)
{
    return (object->words[0] & layout->old_flags) == layout->old_flags;
}

// Nothing need be mapped after a heap page, whose last object may be a short one.
WALK_INLINE bool walk_read_words(const struct memory *memory, struct ruby_object *object)
{
    if (memory_read(memory, object->address, object->words, sizeof(object->words)))
        return true;
    object->words[RUBY_OBJECT_WORDS - 1] = 0;
    return (object->address + RUBY_SHORT_OBJECT) % RUBY_PAGE_SIZE == 0 &&
           memory_read(memory, object->address, object->words, RUBY_SHORT_OBJECT);
}

// Follows the forwarding address that compaction leaves until it has updated every reference.
WALK_INLINE bool walk_object(const struct memory *memory, const struct walk_layout *layout,
                             __u64 value, struct ruby_object *object)
{
    object->address = value;
    if (!walk_is_pointer(value) || !walk_read_words(memory, object))
        return false;
    if (walk_type(object) != RUBY_T_MOVED)
        return true;
    object->address = layout->moved_word == 1 ? object->words[1] : object->words[2];
    return walk_read_words(memory, object);
}

// A method entry's definition, with its serial number in the same place for every version.
WALK_INLINE bool walk_definition(const struct memory *memory, const struct walk_layout *layout,
                                 const struct ruby_object *entry, __u64 words[DEFINITION_WORDS])
{
    const __u64 address = entry->words[ENTRY_DEFINITION];

    return memory_read(memory, address, words, DEFINITION_WORDS * sizeof(*words)) &&
           (layout->serial_word == DEFINITION_SERIAL ||
            memory_read(memory, address + layout->serial_word * sizeof(*words),
                        &words[DEFINITION_SERIAL], sizeof(*words)));
}

WALK_INLINE bool walk_is_singleton(const struct walk_layout *layout,
                                   const struct ruby_object *klass)
{
    return walk_type(klass) == RUBY_T_CLASS && (klass->words[0] & layout->singleton_flag);
}

// Reads the class of an object, from the one that the object points at. That may be a singleton
// class, which dies with the object and so perhaps before the daemon can look. Past
// WALK_MAX_EXTENSIONS the rest of the way is left to the daemon.
WALK_INLINE bool walk_class(const struct memory *memory, const struct walk_layout *layout,
                            __u64 value, struct ruby_object *klass)
{
    for (__u32 i = 0; walk_object(memory, layout, value, klass); i++) {
        if (i == WALK_MAX_EXTENSIONS ||
            (walk_type(klass) != RUBY_T_ICLASS && !walk_is_singleton(layout, klass)))
            return true;
        if (!memory_read(memory, klass->address + layout->class_super, &value, sizeof(value)))
            break;
    }
    return false;
}

WALK_INLINE bool walk_string(const struct walk_layout *layout, const struct ruby_object *string,
                             struct ruby_bytes *bytes)
{
    const __u64 flags = string->words[0];

    bytes->address = string->words[STRING_POINTER];
    bytes->length = string->words[STRING_LENGTH];
    if (!(flags & RUBY_STRING_ON_HEAP)) {
        bytes->address = string->address + layout->string_embedded;
        if (layout->string_embedded == STRING_LENGTH * sizeof(__u64))
            bytes->length = (flags >> RUBY_STRING_LENGTH_SHIFT) & RUBY_STRING_LENGTH_MASK;
    }
    return walk_type(string) == RUBY_T_STRING;
}

// Copies as much of a string as fits; of anything else, nothing.
WALK_INLINE void walk_text(const struct memory *memory, const struct walk_layout *layout,
                           __u64 value, struct raw_text *text)
{
    struct ruby_object string;
    struct ruby_bytes bytes;

    text->length = 0;
    if (!walk_object(memory, layout, value, &string) || !walk_string(layout, &string, &bytes))
        return;
    __u64 size = bytes.length;
    WALK_OPAQUE(size);
    if (size > sizeof(text->bytes))
        size = sizeof(text->bytes);
    if (!memory_read(memory, bytes.address, text->bytes, size))
        return;
    text->length = size;
    text->encoding = (string.words[0] >> RUBY_ENCODING_SHIFT) & RUBY_ENCODING_MASK;
}

// An iseq's path is a string, or an array of that and the real path.
WALK_INLINE bool walk_path(const struct memory *memory, const struct walk_layout *layout,
                           __u64 value, struct ruby_object *path)
{
    if (!walk_object(memory, layout, value, path))
        return false;
    if (walk_type(path) != RUBY_T_ARRAY)
        return true;
    value = path->words[ARRAY_FIRST];
    if (!(path->words[0] & RUBY_ARRAY_EMBEDDED) &&
        !memory_read(memory, path->words[ARRAY_POINTER], &value, sizeof(value)))
        return false;
    return walk_object(memory, layout, value, path);
}
