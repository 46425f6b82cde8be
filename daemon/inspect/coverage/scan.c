#include "inspect/coverage/scan.h"

#include "base/error.h"
#include "inspect/heap/attempts.h"
#include "ruby/heap/pages.h"
#include "ruby/heap/variables.h"

// With all that is made of them later.
#define BYTES_PER_ENTRY 240
#define BYTES_PER_CLASS 160
#define BYTES_PER_OTHER 40

static void take_class(struct code_scan *scan, struct heap_reader *reader,
                       const struct heap_slot *slot)
{
    const struct ruby_layout *layout = reader->ruby->vm->layout;
    const uint8_t subclasses = reader->layout->class_subclasses;
    const uint32_t type = heap_slot_type(slot);
    const struct scanned_class found = {
        .address = slot->address,
        .self = type == RUBY_T_ICLASS ? slot->words[OBJECT_CLASS] : slot->address,
        .super = slot->words[layout->class_super / WORD_BYTES],
        .is_module = type == RUBY_T_MODULE,
        .is_singleton = type == RUBY_T_CLASS && slot->words[0] & layout->singleton_flag,
        .has_had_subclass =
            type != RUBY_T_ICLASS && (!subclasses || ruby_class_field(reader, slot, subclasses)),
    };

    g_array_append_val(scan->classes, found);
}

static void take_slot(struct code_scan *scan, struct heap_reader *reader,
                      const struct heap_slot *slot, bool is_dead)
{
    const uint64_t *words = slot->words;
    const uint32_t type = heap_slot_type(slot);
    const uint32_t kind = heap_slot_imemo(slot);

    if (!is_dead && (type == RUBY_T_CLASS || type == RUBY_T_MODULE || type == RUBY_T_ICLASS))
        take_class(scan, reader, slot);
    if (type != RUBY_T_IMEMO)
        return;
    if (kind == IMEMO_ENTRY && words[ENTRY_DEFINITION])
        g_array_append_vals(scan->entries,
                            &(struct scanned_entry){
                                .address = slot->address,
                                .definition = words[ENTRY_DEFINITION],
                                .owner = words[ENTRY_OWNER],
                                .called_id = words[ENTRY_CALLED_ID],
                                .is_dead = is_dead,
                                .is_public = !(words[0] & ENTRY_NOT_PUBLIC),
                                .is_mixed_in = words[0] & ENTRY_IS_MIXED_IN,
                                .was_cached = words[0] & ENTRY_WAS_CACHED,
                            },
                            1);
    else if (kind == IMEMO_ISEQ)
        g_hash_table_insert(scan->bodies, GSIZE_TO_POINTER(slot->address),
                            GSIZE_TO_POINTER(words[ISEQ_BODY]));
    else if (kind && kind == reader->layout->call_cache)
        g_hash_table_add(scan->call_caches, GSIZE_TO_POINTER(slot->address));
}

static int64_t memory_of(const struct code_scan *scan)
{
    return (int64_t)scan->entries->len * BYTES_PER_ENTRY +
           (int64_t)scan->classes->len * BYTES_PER_CLASS +
           ((int64_t)g_hash_table_size(scan->bodies) + g_hash_table_size(scan->call_caches)) *
               BYTES_PER_OTHER;
}

bool code_scan_take(struct code_scan *scan, struct heap_reader *reader, int64_t memory_limit,
                    GError **error)
{
    g_autoptr(GArray) pages = heap_pages_list(reader, error);
    g_autofree struct heap_page_copy *copy = g_new(struct heap_page_copy, 1);

    *scan = (struct code_scan){
        .entries = g_array_new(FALSE, FALSE, sizeof(struct scanned_entry)),
        .classes = g_array_new(FALSE, FALSE, sizeof(struct scanned_class)),
        .bodies = g_hash_table_new(NULL, NULL),
        .call_caches = g_hash_table_new(NULL, NULL),
    };
    for (guint i = 0; pages && i < pages->len; i++) {
        const bool is_read = heap_page_read(reader, g_array_index(pages, uint64_t, i), copy);

        for (uint32_t j = 0; is_read && j < copy->page.total_slots; j++) {
            const uint32_t type =
                copy->slots[j * copy->page.slot_size / WORD_BYTES] & RUBY_TYPE_MASK;
            struct heap_slot slot;

            if (type != RUBY_T_IMEMO && type != RUBY_T_CLASS && type != RUBY_T_MODULE &&
                type != RUBY_T_ICLASS)
                continue;

            const enum slot_life life = heap_page_slot(reader, copy, j, &slot);
            take_slot(scan, reader, &slot, life == SLOT_DEAD);
        }
        if (memory_of(scan) > memory_limit) {
            g_set_error(error, RBLOUPE_ERROR, ERROR_FAILED,
                        "pid %d has too many methods for --max-memory; raise that, or run `rbloupe "
                        "coverage --pid %d`",
                        reader->ruby->memory.pid, reader->ruby->memory.pid);
            return false;
        }
    }
    return pages && heap_check_reading(reader, error);
}

void code_scan_clear(struct code_scan *scan)
{
    g_clear_pointer(&scan->entries, g_array_unref);
    g_clear_pointer(&scan->classes, g_array_unref);
    g_clear_pointer(&scan->bodies, g_hash_table_unref);
    g_clear_pointer(&scan->call_caches, g_hash_table_unref);
}
