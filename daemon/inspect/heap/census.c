#include "inspect/heap/census.h"

#include <inttypes.h>

#include "inspect/heap/attempts.h"
#include "inspect/heap/paths.h"
#include "inspect/heap/reach.h"
#include "ruby/heap/size.h"

#define ATTEMPTS 16

struct kind_amounts {
    struct heap_amount survivors;
    struct heap_amount young;
};

struct census {
    struct heap_reader *reader;
    struct data_types *types;
    struct object_kinds *kinds;
    GArray *amounts; // of struct kind_amounts, by kind
    struct heap_accounts *accounts;
};

static void count_slot(struct census *census, const struct heap_slot *slot, enum slot_life state)
{
    if (state == SLOT_FREE) {
        census->accounts->free_slots += slot->size;
        return;
    }

    const int64_t bytes = (int64_t)ruby_slot_bytes(census->reader, census->types, slot);
    if (state == SLOT_DEAD) {
        census->accounts->garbage += bytes;
        return;
    }

    const uint32_t kind = object_kinds_number(census->kinds, slot);
    if (kind >= census->amounts->len)
        g_array_set_size(census->amounts, kind + 1);

    struct kind_amounts *amounts = &g_array_index(census->amounts, struct kind_amounts, kind);
    heap_amount_add(state == SLOT_YOUNG ? &amounts->young : &amounts->survivors,
                    (struct heap_amount){1, bytes});
}

// Without references, nothing tells which of the young are garbage. Most are.
static void report(const struct census *census, struct profile *profile)
{
    const struct kind_amounts *amounts = (const struct kind_amounts *)census->amounts->data;
    struct holder_paths *paths = holder_paths_new();
    struct heap_amount survivors = {0};
    struct heap_amount young = {0};

    for (guint i = 0; i < census->amounts->len; i++) {
        heap_amount_add(&survivors, amounts[i].survivors);
        heap_amount_add(&young, amounts[i].young);
    }

    const bool counts_young = heap_doubt_is_small(young, survivors);
    for (guint i = 0; i < census->amounts->len; i++) {
        const struct object_kind *kind = object_kinds_get(census->kinds, i);
        struct heap_amount live = amounts[i].survivors;

        live.count += counts_young ? amounts[i].young.count : 0;
        *(counts_young ? &live.bytes : &census->accounts->garbage) += amounts[i].young.bytes;
        *(kind->is_code ? &census->accounts->code : &census->accounts->data) += live.bytes;
        holder_paths_count(paths, STACK_EMPTY, kind->name, live);
    }
    holder_paths_add_to(paths, UINT32_MAX, profile);
    holder_paths_free(paths);
    if (!counts_young)
        profile_add_comment(profile,
                            "%" PRId64 " objects that were made since the last collection are left "
                            "out, and old garbage is not: only holders tell either from live ones",
                            young.count);
}

static void count_pages(struct census *census, const GArray *pages)
{
    g_autofree struct heap_page_copy *copy = g_new(struct heap_page_copy, 1);

    for (guint i = 0; i < pages->len; i++) {
        const bool is_read =
            heap_page_read(census->reader, g_array_index(pages, uint64_t, i), copy);

        for (uint32_t j = 0; is_read && j < copy->page.total_slots; j++) {
            struct heap_slot slot;
            const enum slot_life state = heap_page_slot(census->reader, copy, j, &slot);

            count_slot(census, &slot, state);
        }
    }
}

// An object that moves during the count is met twice or never. So that count is dropped, unless it
// is the last, and this returns false.
static bool attempt(struct heap_reader *reader, const GArray *pages, bool is_last,
                    struct heap_reading *reading)
{
    struct heap_accounts accounts = reading->accounts;
    struct census census = {
        .reader = reader,
        .types = data_types_new(reader),
        .amounts = g_array_new(FALSE, TRUE, sizeof(struct kind_amounts)),
        .accounts = &accounts,
    };

    census.kinds = object_kinds_new(reader, census.types);

    const int64_t compactions = heap_await_stillness(reader);
    count_pages(&census, pages);

    const bool was_still = compactions >= 0 && heap_compactions(reader) == compactions;
    if (was_still || is_last) {
        report(&census, reading->profile);
        reading->accounts = accounts;
    }
    g_array_unref(census.amounts);
    object_kinds_free(census.kinds);
    data_types_free(census.types);
    return was_still;
}

bool census_take(struct heap_reader *reader, struct heap_reading *reading, GError **error)
{
    const int64_t allowance = reader->allowance;

    for (int number = 1; number <= ATTEMPTS; number++) {
        reader->allowance = allowance;

        g_autoptr(GArray) pages = heap_pages_list(reader, error);
        if (!pages)
            return false;
        if (attempt(reader, pages, number == ATTEMPTS, reading))
            return true;
        if (!heap_check_reading(reader, error))
            return false;
    }
    profile_add_comment(reading->profile, "a compaction ran through every count: the objects that "
                                          "it moved are counted twice or not at all");
    return true;
}
