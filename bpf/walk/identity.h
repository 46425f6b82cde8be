// A frame's identity: a hash of what its code *is*, not of where it lies.
//
// The daemon names a frame some time after the sample. By then the collector may have freed the
// method and put another at the very same addresses, so addresses can be neither a cache key nor
// proof. The walk therefore hashes the method's serial number, its owner and the shape of its code
// while the frame is on the stack, where nothing can free it. The daemon caches names under that
// hash, and on a miss believes what it reads only if it hashes to the same value.
//
// A serial number does not vouch for everything. Code outside any method has none, and an `eval`
// has that of the method around it, so there the text of the label and path is hashed too. And a
// definition may be shared by classes that come and go. All such identities also carry their era,
// which changes whenever the collector may have freed them.
#pragma once

#include "bpf/records.h"
#include "bpf/walk/entry_point.h"

// A raw frame's identity is, from the lowest bit, the hash, the role and the era.
#define IDENTITY_ROLE_SHIFT 47
#define IDENTITY_ROLE_MASK  15
#define IDENTITY_HASH_MASK  ((1ULL << IDENTITY_ROLE_SHIFT) - 1)
#define IDENTITY_HAS_TEXT   (1ULL << (IDENTITY_ROLE_SHIFT - 1)) // the hash's top bit
#define IDENTITY_ERA_SHIFT  (IDENTITY_ROLE_SHIFT + 4)
#define IDENTITY_ERA_MASK   (~0ULL << IDENTITY_ERA_SHIFT)

struct identity {
    __u64 hash;
    __u64 method_iseq;      // of a method that is written with `def`
    __u64 body[BODY_WORDS]; // of the iseq; all 0 for a C method
    bool old;               // only a major collection can free its objects
    bool has_text;
    bool is_vouched; // by a serial number
};

WALK_INLINE __u64 identity_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

// Names and paths differ most at their ends.
WALK_INLINE bool identity_add_text(const struct memory *memory, const struct walk_layout *layout,
                                   const struct ruby_object *string, struct identity *identity)
{
    struct ruby_bytes bytes;
    __u64 tail[6] = {0};

    if (!walk_string(layout, string, &bytes))
        return false;
    // Such as "<main>", in the interpreter's own file: a fork has yet to fault those pages in.
    const __u64 is_static = RUBY_STRING_ON_HEAP | RUBY_STRING_STATIC;
    if ((string->words[0] & is_static) == is_static) {
        identity->hash = identity_mix(identity->hash, bytes.address);
        return true;
    }
    __u64 size = bytes.length;
    WALK_OPAQUE(size);
    if (size > sizeof(tail))
        size = sizeof(tail);
    if (!memory_read(memory, bytes.address + bytes.length - size, tail, size))
        return false;
    identity->hash = identity_mix(identity->hash, bytes.length);
    for (__u32 i = 0; i < sizeof(tail) / sizeof(tail[0]); i++)
        identity->hash = identity_mix(identity->hash, tail[i]);
    return true;
}

WALK_INLINE enum raw_frame_kind identity_add_entry(const struct memory *memory,
                                                   const struct walk_layout *layout, __u64 value,
                                                   struct identity *identity)
{
    struct ruby_object entry;
    __u64 definition[DEFINITION_WORDS];

    // Refining a method changes its entry in place, and must not change its identity.
#ifdef __bpf__
#pragma unroll
#endif
    for (__u32 hop = 0; hop < 2; hop++) {
        if (!walk_object(memory, layout, value, &entry))
            return RAW_FRAME_UNREADABLE;
        if (walk_imemo(&entry) != RUBY_IMEMO_ENTRY)
            return RAW_FRAME_TORN;
        if (!walk_definition(memory, layout, &entry, definition))
            return RAW_FRAME_UNREADABLE;
        identity->old &= walk_is_old(layout, &entry);
        if ((definition[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK) != METHOD_REFINED)
            break;
        value = definition[DEFINITION_REFINED_ENTRY];
    }
    identity->is_vouched = !(definition[DEFINITION_TYPE] & layout->shared_mask);
    if ((definition[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK) == METHOD_RUBY)
        identity->method_iseq = definition[DEFINITION_ISEQ];
    identity->hash = identity_mix(identity->hash, entry.words[ENTRY_CALLED_ID]);
    identity->hash = identity_mix(identity->hash, entry.words[ENTRY_OWNER]);
    identity->hash = identity_mix(identity->hash, definition[DEFINITION_SERIAL]);
    return RAW_FRAME_CODE;
}

// What is written inside a method shares its path; what it evaluates has another.
WALK_INLINE bool identity_has_path(const struct memory *memory, __u64 iseq, __u64 path)
{
    __u64 word;

    return memory_read(memory, iseq + ISEQ_BODY * sizeof(word), &word, sizeof(word)) &&
           memory_read(memory, word + BODY_PATH * sizeof(word), &word, sizeof(word)) &&
           word == path;
}

WALK_INLINE enum raw_frame_kind identity_add_iseq(const struct memory *memory,
                                                  const struct walk_layout *layout, __u64 value,
                                                  __u64 earlier, struct identity *identity)
{
    struct ruby_object object;
    const __u64 *body = identity->body;

    if (!walk_is_pointer(value))
        return RAW_FRAME_TORN;
    if (!walk_object(memory, layout, value, &object))
        return RAW_FRAME_UNREADABLE;
    if (walk_imemo(&object) != RUBY_IMEMO_ISEQ)
        return RAW_FRAME_TORN;
    if (!memory_read(memory, object.words[ISEQ_BODY], identity->body, sizeof(identity->body)))
        return RAW_FRAME_UNREADABLE;
    identity->old &= walk_is_old(layout, &object);
    identity->hash = identity_mix(identity->hash, body[BODY_TYPE_AND_SIZE]);
    identity->hash = identity_mix(identity->hash, body[BODY_CODE]);
    identity->hash = identity_mix(identity->hash, body[BODY_FIRST_LINE]);

    const bool is_the_methods = identity->method_iseq == value ||
                                (identity->method_iseq &&
                                 identity_has_path(memory, identity->method_iseq, body[BODY_PATH]));
    if (identity->method_iseq)
        identity->is_vouched &= is_the_methods;
    // In the middle of a compaction, the answer may differ from the earlier one.
    identity->has_text = earlier ? (earlier & IDENTITY_HAS_TEXT) != 0 : !is_the_methods;
    if (identity->has_text && (!walk_object(memory, layout, body[BODY_LABEL], &object) ||
                               !identity_add_text(memory, layout, &object, identity) ||
                               !walk_path(memory, layout, body[BODY_PATH], &object) ||
                               !identity_add_text(memory, layout, &object, identity)))
        return RAW_FRAME_UNREADABLE;
    return RAW_FRAME_CODE;
}

// RAW_FRAME_CODE, or why the frame has no identity. If it has one already, that is done again.
WALK_INLINE enum raw_frame_kind identity_of(const struct memory *memory,
                                            const struct walk_layout *layout,
                                            const struct raw_frame *frame,
                                            struct identity *identity)
{
    enum raw_frame_kind kind = RAW_FRAME_TORN;

    *identity = (struct identity){.hash = 1, .old = true};
    if (frame->entry) {
        kind = identity_add_entry(memory, layout, frame->entry, identity);
        if (kind != RAW_FRAME_CODE)
            return kind;
    }
    return frame->iseq ? identity_add_iseq(memory, layout, frame->iseq, frame->identity, identity)
                       : kind;
}

WALK_INLINE __u64 identity_hash(const struct identity *identity)
{
    return (identity->hash & (IDENTITY_HAS_TEXT - 1)) |
           (identity->has_text ? IDENTITY_HAS_TEXT : 0);
}
