#include "inspect/coverage/sources.h"

#include "ruby/heap/contents.h"

#define METHOD_ALIAS 6
#define MAX_HOPS     8
#define MAX_WORDS    8 // of a definition

// rb_block, with which a Proc begins.
enum {
    BLOCK_PROC = 0,
    BLOCK_CODE = 2,
    BLOCK_TYPE = 3,
    BLOCK_WORDS,
};

enum {
    BLOCK_OF_CODE = 0,
    BLOCK_OF_PROC = 3,
};

// What an entry's definition says.
struct meaning {
    uint64_t target; // an instruction sequence, a Proc, or the entry that it passes calls to
    uint64_t id;
    uint64_t serial;
    uint32_t source; // an index plus one, or 0
    uint8_t type;
    bool is_shared;
};

static int by_definition(const void *left, const void *right)
{
    const uint64_t a = ((const struct scanned_entry *)left)->definition;
    const uint64_t b = ((const struct scanned_entry *)right)->definition;

    return (a > b) - (a < b);
}

static struct meaning read_meaning(struct heap_reader *reader, uint64_t definition)
{
    const struct walk_layout *layout = &reader->ruby->vm->walk;
    uint64_t words[MAX_WORDS];

    if (layout->serial_word >= MAX_WORDS ||
        !heap_read(reader, definition, words,
                   (size_t)(MAX(layout->serial_word, DEFINITION_ORIGINAL_ID) + 1) * WORD_BYTES))
        return (struct meaning){.type = METHOD_C};
    return (struct meaning){
        .target = words[DEFINITION_ISEQ],
        .id = words[DEFINITION_ORIGINAL_ID],
        .serial = words[layout->serial_word],
        .type = words[DEFINITION_TYPE] & RUBY_METHOD_TYPE_MASK,
        .is_shared = words[DEFINITION_TYPE] & layout->shared_mask,
    };
}

// 0 for one that was made of a symbol or of a method.
static uint64_t code_of_proc(struct heap_reader *reader, uint64_t proc)
{
    uint64_t words[RUBY_OBJECT_WORDS];
    uint64_t block[BLOCK_WORDS];

    for (int hop = 0; hop < MAX_HOPS; hop++, proc = block[BLOCK_PROC]) {
        const struct heap_slot slot = {proc, words, sizeof(words)};

        if (!heap_read(reader, proc, words, sizeof(words)) ||
            heap_slot_type(&slot) != RUBY_T_DATA ||
            !heap_read(reader, ruby_data_object(reader, &slot).address, block, sizeof(block)))
            return 0;
        if ((uint32_t)block[BLOCK_TYPE] != BLOCK_OF_PROC)
            return (uint32_t)block[BLOCK_TYPE] == BLOCK_OF_CODE ? block[BLOCK_CODE] : 0;
    }
    return 0;
}

// One block of define_method makes as many methods as it has definitions.
static uint32_t source_of(struct sources *sources, const struct code_scan *scan,
                          struct heap_reader *reader, GHashTable *known,
                          const struct meaning *meaning, uint64_t definition)
{
    const bool is_block = meaning->type == METHOD_BLOCK;
    void *key = GSIZE_TO_POINTER(is_block ? definition : meaning->target);

    if (!is_block && meaning->type != METHOD_RUBY)
        return 0;
    if (g_hash_table_contains(known, key))
        return GPOINTER_TO_UINT(g_hash_table_lookup(known, key));

    const uint64_t code = is_block ? code_of_proc(reader, meaning->target) : meaning->target;
    const struct source source = {
        .body = GPOINTER_TO_SIZE(g_hash_table_lookup(scan->bodies, GSIZE_TO_POINTER(code))),
        .is_block = is_block,
    };
    if (!source.body)
        return 0;
    g_array_append_val(sources->all, source);
    g_hash_table_insert(known, key, GUINT_TO_POINTER(sources->all->len));
    return sources->all->len;
}

static bool passes_on(const struct meaning *meaning)
{
    return meaning->type == METHOD_ALIAS || meaning->type == METHOD_REFINED;
}

// The VM marks the entry that it looked up, and not the one behind that.
static void pass_marks_on(struct sources *sources, const GArray *entries,
                          const struct meaning *meanings)
{
    g_autoptr(GHashTable) by_address = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < entries->len; i++) {
        if (meanings[i].source || passes_on(&meanings[i]))
            g_hash_table_insert(
                by_address,
                GSIZE_TO_POINTER(g_array_index(entries, struct scanned_entry, i).address),
                (void *)&meanings[i]);
    }
    for (guint i = 0; i < entries->len; i++) {
        const struct meaning *meaning = &meanings[i];

        for (int hop = 0; meaning && passes_on(meaning) && hop < MAX_HOPS; hop++)
            meaning = g_hash_table_lookup(by_address, GSIZE_TO_POINTER(meaning->target));
        if (meaning && meaning->source)
            g_array_index(sources->all, struct source, meaning->source - 1).was_cached |=
                g_array_index(entries, struct scanned_entry, i).was_cached;
    }
}

static void add_name(struct sources *sources, const struct scanned_entry *entry,
                     const struct meaning *meaning)
{
    struct source *source = &g_array_index(sources->all, struct source, meaning->source - 1);
    const struct source_name name = {.owner = entry->owner,
                                     .id = meaning->id,
                                     .serial = meaning->serial,
                                     .source = meaning->source - 1,
                                     .is_alias = entry->called_id != meaning->id};

    source->entries++;
    source->was_shared |= meaning->is_shared;
    source->is_public |= entry->is_public && !name.is_alias;
    source->has_own_name |= !name.is_alias;
    g_array_append_val(sources->names, name);
}

// In the order of their addresses, most definitions lie in a block that has just been read.
struct sources sources_find(struct code_scan *scan, struct heap_reader *reader)
{
    struct sources sources = {g_array_new(FALSE, FALSE, sizeof(struct source)),
                              g_array_new(FALSE, FALSE, sizeof(struct source_name))};
    g_autofree struct meaning *meanings = g_new(struct meaning, scan->entries->len);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);

    g_array_sort(scan->entries, by_definition);
    for (guint i = 0; i < scan->entries->len; i++) {
        const struct scanned_entry *entry = &g_array_index(scan->entries, struct scanned_entry, i);

        if (i && entry->definition == entry[-1].definition) {
            meanings[i] = meanings[i - 1];
        } else {
            meanings[i] = read_meaning(reader, entry->definition);
            meanings[i].source =
                source_of(&sources, scan, reader, known, &meanings[i], entry->definition);
        }
        if (meanings[i].source && !entry->is_dead && !entry->is_mixed_in)
            add_name(&sources, entry, &meanings[i]);
    }
    pass_marks_on(&sources, scan->entries, meanings);
    return sources;
}

void sources_clear(struct sources *sources)
{
    g_clear_pointer(&sources->all, g_array_unref);
    g_clear_pointer(&sources->names, g_array_unref);
}
