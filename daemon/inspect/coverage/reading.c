// A method that has been called leaves two kinds of sign, and either is enough:
//
// - The VM marks a method's entry when it first caches a lookup of it. A mere `respond_to?` does
//   that too, which errs on the safe side.
// - The method's own code fills its inline caches: of its calls, constants and instance variables.
//   Only running it does that, but it may have none, and the collector empties some.
//
// With neither, no call was seen, unless the VM never sets the mark or may have dropped it.
#include "inspect/coverage/reading.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "inspect/coverage/ancestry.h"
#include "inspect/coverage/sources.h"
#include "inspect/heap/attempts.h"
#include "process/clocks.h"
#include "profile/origin.h"
#include "ruby/class.h"
#include "ruby/frame_name.h"
#include "ruby/heap/contents.h"
#include "ruby/heap/pages.h"
#include "ruby/ids.h"
#include "ruby/iseq.h"

#define ATTEMPTS 8
#define NO_SHAPE UINT32_MAX // in an instance variable's cache until it is used
#define MAX_NAME 512

// Of a source that is wanted.
struct place {
    const char *file; // NULL if it is not
    int32_t line;
    bool has_run;
    bool has_caches; // known only if it has not
};

struct reading {
    struct heap_reader *reader;
    const struct coverage_options *options;
    const struct code_scan *scan;
    const struct sources *sources;
    struct place *places; // by source
    GHashTable *texts;    // of paths, owners and ids that have been read; NULL for the unwanted
    struct coverage *coverage;
};

static const struct source *source_at(const struct reading *reading, uint32_t index)
{
    return &g_array_index(reading->sources->all, struct source, index);
}

static char *read_path(const struct reading *reading, uint64_t path)
{
    g_autofree char *file = ruby_iseq_path(reading->reader->ruby, path);
    const struct function function = {.name = "", .file = file};

    return file && (origin_is_apps_file(&function) ||
                    (reading->options->wants_gems && origin_of(&function) == ORIGIN_GEM))
               ? g_steal_pointer(&file)
               : NULL;
}

static char *read_prefix(const struct reading *reading, uint64_t owner)
{
    char *prefix = NULL;

    return ruby_class_prefix(reading->reader->ruby, owner, &prefix) == CLASS_UNREADABLE || prefix
               ? prefix
               : g_strdup("");
}

// The key is odd, as no object's address is.
static char *read_id(const struct reading *reading, uint64_t key)
{
    return ruby_id_name(reading->reader->ruby, key >> 1);
}

static const char *text_of(const struct reading *reading, uint64_t key,
                           char *(*read)(const struct reading *reading, uint64_t key))
{
    void *text = NULL;

    if (!g_hash_table_lookup_extended(reading->texts, GSIZE_TO_POINTER(key), NULL, &text)) {
        text = read(reading, key);
        g_hash_table_insert(reading->texts, GSIZE_TO_POINTER(key), text);
    }
    return text;
}

// Each `eval` has an array of its own, around a string that many share.
static uint64_t path_string(struct heap_reader *reader, uint64_t path)
{
    uint64_t words[ARRAY_FIRST + 1];

    return heap_read(reader, path, words, sizeof(words)) &&
                   (words[0] & RUBY_TYPE_MASK) == RUBY_T_ARRAY && words[0] & RUBY_ARRAY_EMBEDDED
               ? words[ARRAY_FIRST]
               : path;
}

// A call's data has its cache second. Before 3.0 it begins with a stamp in that place.
static bool has_filled_cache(const struct reading *reading, uint64_t body, bool *has_any)
{
    struct heap_reader *reader = reading->reader;
    const struct body_layout *layout = &reader->layout->body;
    struct iseq_parts parts;
    struct heap_items items;

    if (!ruby_iseq_parts(reader, body, &parts))
        return false;
    *has_any = parts.calls.count || parts.caches.count;
    heap_items_start(&items, reader, parts.calls.address, parts.calls.count / layout->call_words,
                     layout->call_words);
    for (const uint64_t *call; (call = heap_items_next(&items));) {
        if (reader->layout->call_cache
                ? g_hash_table_contains(reading->scan->call_caches, GSIZE_TO_POINTER(call[1]))
                : call[0] != 0)
            return true;
    }
    heap_items_start(&items, reader, parts.caches.address, parts.caches.count / layout->cache_words,
                     layout->cache_words);
    for (const uint64_t *cache; (cache = heap_items_next(&items));) {
        // The shape is the upper half, and from 4.0 on the lower.
        if (cache[0] && cache[0] >> 32 != NO_SHAPE && (uint32_t)cache[0] != NO_SHAPE)
            return true;
    }
    return false;
}

static int by_body(const void *left, const void *right, void *reading)
{
    const uint64_t a = source_at(reading, *(const uint32_t *)left)->body;
    const uint64_t b = source_at(reading, *(const uint32_t *)right)->body;

    return (a > b) - (a < b);
}

static void find_places(struct reading *reading)
{
    const guint count = reading->sources->all->len;
    const bool is_fixnum = reading->reader->ruby->vm->layout->first_line_is_fixnum;
    g_autofree uint32_t *order = g_new(uint32_t, count);

    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    g_qsort_with_data(order, (gint)count, sizeof(*order), by_body, reading);
    for (guint i = 0; i < count; i++) {
        const struct source *source = source_at(reading, order[i]);
        struct place *place = &reading->places[order[i]];
        const bool shares_code =
            (i && source_at(reading, order[i - 1])->body == source->body) ||
            (i + 1 < count && source_at(reading, order[i + 1])->body == source->body);
        uint64_t words[BODY_WORDS];

        if (!heap_read(reading->reader, source->body, words, sizeof(words)))
            continue;
        place->file = text_of(
            reading, path_string(reading->reader, words[BODY_PATH]) & ~UINT64_C(1), read_path);
        place->line = (int32_t)(words[BODY_FIRST_LINE] >> is_fixnum);
        place->has_run =
            source->was_cached || (place->file && !shares_code &&
                                   has_filled_cache(reading, source->body, &place->has_caches));
    }
}

// The VM calls these without a cached lookup.
static bool is_never_marked(const char *name)
{
    return g_str_equal(name, "method_missing") || g_str_equal(name, "respond_to_missing?");
}

// One that was redefined lives on in an UnboundMethod, whose calls leave no mark, or in an
// alias, which lacks the mark of the calls before it. `private :name` replaces a marked entry with
// a copy. From 3.3 on the definition tells of that; before, only the method's own caches would.
static enum run_sign sign_of(const struct reading *reading, const struct source_name *name,
                             const char *bare, bool is_redefined, struct ancestry *ancestry)
{
    const struct source *source = source_at(reading, name->source);

    if (reading->places[name->source].has_run)
        return SIGN_RAN;
    return !reading->reader->layout->call_cache || is_never_marked(bare) || is_redefined ||
                   name->is_alias ||
                   (!source->is_public && !source->is_block &&
                    !reading->places[name->source].has_caches) ||
                   (source->was_shared && source->entries == 1) ||
                   ancestry_may_have_lost_mark(ancestry, name->owner, name->id)
               ? SIGN_UNKNOWN
               : SIGN_NONE;
}

static int by_owner(const void *left, const void *right)
{
    const struct source_name *a = left;
    const struct source_name *b = right;

    if (a->owner != b->owner)
        return a->owner < b->owner ? -1 : 1;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

// A template becomes a method only when it is first rendered, so it says nothing.
static bool is_template(const char *name, const char *file)
{
    g_autofree char *trimmed = g_strdup(name);

    frame_name_trim_template(trimmed, file);
    return strlen(trimmed) != strlen(name);
}

static void add_methods(const struct reading *reading)
{
    GArray *names = reading->sources->names;
    g_autoptr(ancestry_t) ancestry = ancestry_new(reading->scan, reading->reader);

    g_array_sort(names, by_owner);
    for (guint i = 0; i < names->len && !reading->coverage->is_full; i++) {
        const struct source_name *name = &g_array_index(names, struct source_name, i);
        const struct place *place = &reading->places[name->source];

        if (!place->file || (name->is_alias && source_at(reading, name->source)->has_own_name))
            continue;

        const char *bare = text_of(reading, name->id << 1 | 1, read_id);
        const char *prefix = text_of(reading, name->owner & ~UINT64_C(1), read_prefix);
        if (!bare || !prefix || strlen(bare) + strlen(prefix) > MAX_NAME ||
            is_template(bare, place->file))
            continue;

        const bool is_redefined = i + 1 < names->len && name[1].owner == name->owner &&
                                  name[1].id == name->id && name[1].source != name->source;
        g_autofree char *whole = g_strconcat(prefix, bare, NULL);
        coverage_add(reading->coverage,
                     &(struct covered_method){
                         .name = whole,
                         .file = place->file,
                         .line = place->line,
                         .sign = sign_of(reading, name, bare, is_redefined, ancestry),
                         .since = reading->coverage->since,
                         .defined = reading->coverage->until,
                     });
    }
}

static struct coverage *attempt(struct heap_reader *reader, const struct coverage_options *options,
                                GError **error)
{
    const int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    struct process_clocks clocks;
    const int64_t age_ns = process_clocks_read(reader->ruby->memory.pid, &clocks)
                               ? clock_now_ns() - clocks.started_ns
                               : 0;
    g_auto(code_scan_t) scan = {0};

    if (!code_scan_take(&scan, reader, options->memory_limit, error))
        return NULL;

    g_auto(sources_t) sources = sources_find(&scan, reader);
    g_autofree struct place *places = g_new0(struct place, sources.all->len);
    g_autoptr(GHashTable) texts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(coverage_t) coverage = coverage_new(options->max_methods);
    struct reading reading = {reader, options, &scan, &sources, places, texts, coverage};

    coverage->since = (now_ns - age_ns) / NS_PER_SECOND;
    coverage->until = now_ns / NS_PER_SECOND;
    find_places(&reading);
    add_methods(&reading);
    return heap_check_reading(reader, error) ? g_steal_pointer(&coverage) : NULL;
}

// An entry that moves during a reading may be missed with its mark.
struct coverage *coverage_read(const struct ruby *ruby, const struct coverage_options *options,
                               GError **error)
{
    g_autoptr(heap_reader_t) reader = heap_reader_new(ruby, error);
    const int64_t allowance = reader ? reader->allowance : 0;

    for (int i = 0; reader && i < ATTEMPTS; i++) {
        const int64_t compactions = heap_await_stillness(reader);
        g_autoptr(coverage_t) coverage = attempt(reader, options, error);

        if (!coverage || (compactions >= 0 && heap_compactions(reader) == compactions))
            return g_steal_pointer(&coverage);
        reader->allowance = allowance;
    }
    if (reader)
        g_set_error(error, RBLOUPE_ERROR, ERROR_NOT_READY,
                    "the heap of pid %d was compacted each time that it was read",
                    ruby->memory.pid);
    return NULL;
}
