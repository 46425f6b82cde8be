#include "inspect/heap/heap.h"

#include <inttypes.h>

#include "base/clock.h"
#include "inspect/heap/attempts.h"
#include "inspect/heap/census.h"
#include "inspect/heap/dominators.h"
#include "inspect/heap/fold.h"
#include "process/procfs.h"

#define NAMED_CLASSES 3
// What the graph still takes while its paths are made.
#define FOLDING_BYTES_PER_OBJECT 26

static int64_t status_bytes(pid_t pid, const char *field)
{
    return MAX(procfs_status_number(pid, field), 0) * 1024;
}

static struct heap_accounts open_accounts(struct heap_reader *reader, const GArray *pages)
{
    const pid_t pid = reader->ruby->memory.pid;
    struct heap_accounts accounts = {
        .resident = status_bytes(pid, "VmRSS"),
        .swapped = status_bytes(pid, "VmSwap"),
        .files = status_bytes(pid, "RssFile") + status_bytes(pid, "RssShmem"),
    };

    for (guint i = 0; i < pages->len; i++) {
        if (heap_page_is_spare(reader, g_array_index(pages, uint64_t, i)))
            accounts.free_slots += RUBY_PAGE_SIZE;
    }
    return accounts;
}

// They may be a leak in C code after all, so the reader is told what they are.
static void comment_on_unheld(const struct heap_graph *graph, const int64_t *bytes_by_kind,
                              struct heap_amount all, struct profile *profile)
{
    const struct profile_type *type = profile_header(profile)->type;
    g_autofree char *size = profile_type_amount(type, all.bytes);
    g_autoptr(GString) classes = g_string_new(NULL);
    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);

    for (int rank = 0; rank < NAMED_CLASSES; rank++) {
        const struct object_kind *largest = NULL;
        int64_t most = 0;

        for (uint32_t i = 0; i < object_kinds_count(graph->kinds); i++) {
            const struct object_kind *kind = object_kinds_get(graph->kinds, i);

            if (bytes_by_kind[i] > most && !g_hash_table_contains(named, kind->name)) {
                largest = kind;
                most = bytes_by_kind[i];
            }
        }
        if (!largest)
            break;
        g_string_append_printf(classes, "%s%s", rank ? ", " : "", largest->name->function->name);
        g_hash_table_add(named, (void *)largest->name);
    }
    profile_add_comment(profile,
                        "%" PRId64
                        " older objects (%s; mostly %s) have no holder, and are left out: "
                        "a major collection frees them, unless a C extension holds them",
                        all.count, size, classes->str);
}

static void account_for(const struct heap_graph *graph, const struct reach *reach,
                        const struct leftovers *leftovers, struct heap_reading *reading)
{
    struct heap_accounts *accounts = &reading->accounts;
    g_autofree int64_t *unheld = g_new0(int64_t, object_kinds_count(graph->kinds) + 1);

    accounts->free_slots += graph->free_bytes;
    accounts->garbage += graph->dead_bytes + leftovers->young.bytes;
    for (uint32_t object = 1; object < graph->count; object++) {
        if (reach_is_live(graph, reach, leftovers, object))
            *(graph_kind(graph, object)->is_code ? &accounts->code : &accounts->data) +=
                graph_size(graph, object);
        else if (!(graph->facts[object] & (FACT_IS_GONE | FACT_IS_YOUNG)))
            unheld[graph->facts[object]] += graph_size(graph, object);
    }
    if (leftovers->are_few)
        return;
    accounts->unheld = leftovers->survivors.bytes;
    comment_on_unheld(graph, unheld, leftovers->survivors, reading->profile);
}

static bool find_holders(struct heap_graph *graph, const struct heap_options *options,
                         struct heap_reading *reading)
{
    g_auto(reach_t) reach = reach_find(graph);
    const struct leftovers leftovers = reach_leftovers(graph, &reach);
    g_auto(dominators_t) dominators = dominators_find(graph, &reach);
    struct holder_paths *paths = holder_paths_new();

    reading->has_holders = fold_objects(
        graph, &reach, &leftovers, &dominators,
        options->memory_limit - (int64_t)graph->count * FOLDING_BYTES_PER_OBJECT, paths);
    if (reading->has_holders)
        account_for(graph, &reach, &leftovers, reading);
    // The profile is made in the room that these leave.
    dominators_clear(&dominators);
    reach_clear(&reach);
    graph_clear(graph);
    if (reading->has_holders)
        holder_paths_add_to(paths, options->max_paths, reading->profile);
    holder_paths_free(paths);
    return reading->has_holders;
}

// It says why not, if it finds none.
static bool try_holders(struct heap_reader *reader, const struct heap_options *options,
                        struct heap_reading *reading, GError **error)
{
    g_auto(heap_graph_t) graph = {0};
    const enum graph_outcome outcome = graph_attempt(&graph, reader, options->memory_limit, error);

    if (outcome == GRAPH_MOVING)
        profile_add_comment(reading->profile,
                            "there are no holders, because the heap was compacted each time that "
                            "it was read");
    else if (outcome != GRAPH_FAILED &&
             (outcome == GRAPH_TOO_LARGE || !find_holders(&graph, options, reading)))
        profile_add_comment(reading->profile,
                            "there are no holders, because finding them takes more than the "
                            "%" PRId64 " MiB that --max-memory leaves; raise that, or run "
                            "`rbloupe heap --pid %d`",
                            options->memory_limit >> 20, reader->ruby->memory.pid);
    return outcome != GRAPH_FAILED;
}

bool heap_reading_take(const struct ruby *ruby, const struct heap_options *options,
                       struct heap_reading *reading, GError **error)
{
    g_autoptr(heap_reader_t) reader = heap_reader_new(ruby, error);
    g_autoptr(GArray) pages = reader ? heap_pages_list(reader, error) : NULL;

    *reading = (struct heap_reading){0};
    if (!pages)
        return false;
    reading->accounts = open_accounts(reader, pages);
    reading->profile = profile_new(&(struct profile_header){
        .type = &profile_types[PROFILE_HEAP], .period = 1, .time_ns = g_get_real_time() * 1000});
    if (!options->skips_holders && !try_holders(reader, options, reading, error))
        return false;
    return (reading->has_holders || census_take(reader, reading, error)) &&
           heap_check_reading(reader, error);
}

void heap_reading_clear(struct heap_reading *reading)
{
    g_clear_pointer(&reading->profile, profile_free);
}

int64_t heap_accounts_rest(const struct heap_accounts *accounts)
{
    return accounts->resident + accounts->swapped - accounts->files - accounts->data -
           accounts->code - accounts->garbage - accounts->unheld - accounts->free_slots;
}
