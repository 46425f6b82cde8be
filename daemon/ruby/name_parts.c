#include "ruby/name_parts.h"

#include <string.h>

#include "bpf/walk/collector.h"

#define MAX_BYTES      (1U << 20)
#define ENTRY_OVERHEAD 64
#define MAX_SPAN       4096 // from the collector's flags to its counts

enum {
    MINOR,
    MAJOR,
};

struct part {
    uint64_t newest_serial; // that the process had shown when this was read
    char text[];
};

const char *name_parts_find(const struct name_parts *parts, uint64_t address, uint64_t serial)
{
    const struct part *part =
        parts && parts->by_address
            ? g_hash_table_lookup(parts->by_address, GSIZE_TO_POINTER(address))
            : NULL;

    return part && serial <= part->newest_serial ? part->text : NULL;
}

void name_parts_add(struct name_parts *parts, uint64_t address, uint64_t serial, const char *text)
{
    if (!parts || !text)
        return;
    if (parts->bytes > MAX_BYTES)
        name_parts_clear(parts);
    if (!parts->by_address)
        parts->by_address = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    const size_t size = strlen(text) + 1;
    struct part *part = g_malloc(sizeof(*part) + size);
    part->newest_serial = parts->newest_serial = MAX(parts->newest_serial, serial);
    memcpy(part->text, text, size);
    if (g_hash_table_insert(parts->by_address, GSIZE_TO_POINTER(address), part))
        parts->bytes += size + ENTRY_OVERHEAD;
}

void name_parts_clear(struct name_parts *parts)
{
    g_clear_pointer(&parts->by_address, g_hash_table_unref);
    parts->bytes = 0;
}

enum parts_check name_parts_check(struct name_parts *parts, const struct ruby *ruby)
{
    const struct walk_layout *walk = &ruby->vm->walk;
    const struct name_parts before = *parts;
    const uint64_t offset = walk->gc_counts - walk->gc_flags;
    uint8_t span[MAX_SPAN + sizeof(parts->counts)];

    parts->flags = RUBY_GC_RUNNING;
    if (walk->gc_counts && offset <= MAX_SPAN &&
        memory_read(&ruby->memory, walk->gc_flags, span, offset + sizeof(parts->counts))) {
        uint32_t raw;
        __u64 barriers = 0;

        memcpy(&raw, span, sizeof(raw));
        memcpy(parts->counts, span + offset, sizeof(parts->counts));
        if (walk_add_barriers(&ruby->memory, walk, &barriers))
            parts->flags = walk_gc_flags_from(raw, walk->gc_running_bit);
        parts->counts[MAJOR] += barriers;
    }

    const uint32_t flags = parts->flags | before.flags;
    if (flags & RUBY_GC_RUNNING || parts->counts[MAJOR] != before.counts[MAJOR] ||
        (before.flags & RUBY_GC_MODE_MASK) == RUBY_GC_MARKING) {
        name_parts_clear(parts);
        return PARTS_STALE;
    }
    return parts->counts[MINOR] == before.counts[MINOR] && !(flags & RUBY_GC_MODE_MASK)
               ? PARTS_AT_REST
               : PARTS_HOLD;
}
