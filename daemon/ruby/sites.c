#include "ruby/sites.h"

#include <string.h>

#include "bpf/arch.h"
#include "process/elf_sites.h"
#include "ruby/c_calls.h"
#include "ruby/gc_sites.h"
#include "ruby/refill_sites.h"
#include "ruby/unnamed_functions.h"

#define MAX_POINTS          6
#define C_FUNCTION_ARGUMENT 4

enum point_flag {
    AT_RETURNS = 1 << 0, // with the result as its operand
    OPTIONAL = 1 << 1,
    C_CALLS = 1 << 2,  // not at the note, but where ruby/c_calls.h says
    GC_SITES = 1 << 3, // no function, but where ruby/gc_sites.h says
    REFILLS = 1 << 4,  // likewise, ruby/refill_sites.h
};

struct point {
    const char *name;
    enum probe_site site;
    uint8_t argument; // which one is the operand, from 1
    uint8_t flags;
};

struct recipe {
    enum site_source source;
    bool (*fits)(const struct ruby_layout *layout); // NULL if it fits all
    struct point points[MAX_POINTS];
};

static bool times_phases_apart(const struct ruby_layout *layout)
{
    return layout->heap.sweep_time;
}

static bool times_phases_together(const struct ruby_layout *layout)
{
    return layout->heap.time && !layout->heap.sweep_time;
}

// For each kind, the first whose points the file has is used. Allocations come first because their
// probes are hit most, and the kernel looks a hit up in this order.
// clang-format off
static const struct recipe recipes[] = {
    {SOURCE_UPROBE, NULL, {{"", SITE_REFILL, 0, REFILLS}}},
    // Unlike the USDT probes, the clock shows each step of incremental marking.
    {SOURCE_UPROBE, times_phases_apart, {{"", SITE_GC_CLOCK, 0, GC_SITES}}},
    {SOURCE_UPROBE, times_phases_together, {
        {"", SITE_GC_CLOCK, 0, GC_SITES},
        {"", SITE_GC_SWEEP, 0, GC_SITES}}},
    {SOURCE_USDT, NULL, {
        {"gc__mark__begin", SITE_MARK_BEGIN, 0, 0},
        {"gc__mark__end", SITE_MARK_END, 0, 0},
        {"gc__sweep__begin", SITE_SWEEP_BEGIN, 0, 0},
        {"gc__sweep__end", SITE_SWEEP_END, 0, 0}}},
    {SOURCE_USDT, NULL, {{"raise", SITE_RAISE_NAMED, 1, 0}}},
    {SOURCE_UPROBE, NULL, {{"setup_exception", SITE_RAISE, 3, 0}}},
    {SOURCE_USDT, NULL, {
        {"require__entry", SITE_REQUIRE_NAMED, 1, 0},
        {"require__return", SITE_REQUIRE_END, 0, 0}}},
    {SOURCE_UPROBE, NULL, {
        {"require_internal", SITE_REQUIRE, 2, 0},
        {"require_internal", SITE_REQUIRE_RESULT, 0, AT_RETURNS}}},
    {SOURCE_USDT, NULL, {
        {"cmethod__entry", SITE_C_ENTRY, 0, C_CALLS},
        {"method__entry", SITE_METHOD_ENTRY, 0, 0}}},
    {SOURCE_USDT, NULL, {
        {"cmethod__return", SITE_C_RETURN, 0, C_CALLS},
        {"method__return", SITE_METHOD_RETURN, 0, 0}}},
};
// clang-format on

static uint32_t searched_kinds = UINT32_MAX;

struct function_symbol {
    const char *name; // the file's
    struct elf_range range;
};

struct search {
    const struct elf_file *file;
    const struct ruby_layout *layout;
    struct code_search *code; // NULL if it cannot be searched
    GArray *notes;
    GArray *functions; // of struct function_symbol: those that some recipe names
    const struct c_call_places *c_calls;
    struct ruby_sites *found;
};

// A compiler may make copies of a function that lack an argument or an opening test, and moves its
// unlikely parts elsewhere.
static bool is_form_of(const char *symbol, const char *name)
{
    const size_t size = strlen(name);

    return strncmp(symbol, name, size) == 0 &&
           (!symbol[size] || (symbol[size] == '.' && !strstr(symbol + size, ".cold")));
}

static void keep_if_named(const char *symbol, struct elf_range range, void *data)
{
    const struct search *search = data;

    search->found->has_symbols = true;
    for (const struct recipe *recipe = recipes; recipe < recipes + G_N_ELEMENTS(recipes);
         recipe++) {
        for (size_t i = 0; recipe->source == SOURCE_UPROBE && i < MAX_POINTS; i++) {
            const char *name = recipe->points[i].name;
            if (name && name[0] == symbol[0] && is_form_of(symbol, name)) {
                g_array_append_val(search->functions, ((struct function_symbol){symbol, range}));
                return;
            }
        }
    }
}

static bool add_site(const struct search *search, struct probe_place place, uint64_t address,
                     uint64_t semaphore)
{
    const struct elf_range code = elf_file_segments(search->file)->code;
    const uint64_t offset = elf_file_offset(search->file, address);
    const uint64_t semaphore_offset = semaphore ? elf_file_offset(search->file, semaphore) : 0;
    struct ruby_sites *found = search->found;

    if (found->count == PROBE_MAX_PLACES || address - code.start >= code.size ||
        offset > UINT32_MAX || semaphore_offset > UINT32_MAX)
        return false;
    place.address = (uint32_t)address;
    for (uint32_t i = 0; i < found->count; i++) {
        if (found->sites[i].place.address == place.address) // an alias, or a folded function
            return found->sites[i].place.site == place.site;
    }

    struct ruby_site *site = &found->sites[found->count++];
    *site = (struct ruby_site){place, (uint32_t)offset, (uint32_t)semaphore_offset, 0};
    return elf_file_read(search->file, address, &site->code, sizeof(site->code));
}

// From 1.
static struct probe_operand argument(uint8_t number)
{
    static const uint8_t words[] = ARCH_ARGUMENT_WORDS;

    return (struct probe_operand){OPERAND_REGISTER, words[number - 1], 0};
}

static bool add_notes(const struct search *search, const struct point *point)
{
    bool has_any = false;

    for (guint i = 0; i < search->notes->len; i++) {
        const struct usdt_note *note = &g_array_index(search->notes, struct usdt_note, i);
        struct probe_place place = {.site = point->site};

        if (!g_str_equal(note->provider, "ruby") || !g_str_equal(note->name, point->name))
            continue;
        search->found->has_usdt = has_any = true;
        if (point->argument && !usdt_operand(note->arguments, point->argument - 1, &place.operand))
            return false;
        if (!add_site(search, place, note->address, note->semaphore))
            return false;
    }
    return has_any;
}

static bool add_c_calls(const struct search *search, const struct point *point)
{
    const GArray *addresses =
        point->site == SITE_C_ENTRY ? search->c_calls->entries : search->c_calls->exits;
    const struct probe_place place = {.site = point->site,
                                      .operand = argument(C_FUNCTION_ARGUMENT)};

    for (guint i = 0; i < addresses->len; i++) {
        if (!add_site(search, place, g_array_index(addresses, uint64_t, i), 0))
            return false;
    }
    return search->c_calls->entries->len > 0;
}

static bool add_returns(const struct search *search, const struct point *point,
                        struct elf_range function)
{
    const struct probe_place place = {.site = point->site,
                                      .operand = {OPERAND_REGISTER, ARCH_RESULT_WORD, 0}};
    g_autoptr(GArray) returns = elf_returns(search->file, function);

    for (guint i = 0; i < returns->len; i++) {
        if (!add_site(search, place, g_array_index(returns, uint64_t, i), 0))
            return false;
    }
    return returns->len > 0;
}

static bool add_function(const struct search *search, const struct point *point,
                         struct elf_range function)
{
    struct probe_place place = {.site = point->site};

    if (point->flags & AT_RETURNS)
        return add_returns(search, point, function);
    if (point->argument)
        place.operand = argument(point->argument);
    return add_site(search, place, function.start, 0);
}

static bool add_functions(const struct search *search, const struct point *point)
{
    bool has_any = false;

    for (guint i = 0; i < search->functions->len; i++) {
        const struct function_symbol *function =
            &g_array_index(search->functions, struct function_symbol, i);
        const char *suffix = function->name + strlen(point->name);

        if (!is_form_of(function->name, point->name))
            continue;
        // Only a function that is merely renamed is sure to have its arguments in place.
        if (point->argument && *suffix && !g_str_has_prefix(suffix, ".lto_priv."))
            return false;
        if (!add_function(search, point, function->range))
            return false;
        has_any = true;
    }
    if (has_any || !search->code)
        return has_any;

    const struct elf_range unnamed = unnamed_function_find(search->file, search->code, point->name);
    return unnamed.size && add_function(search, point, unnamed);
}

static bool add_gc_sites(const struct search *search, const struct point *point)
{
    if (!search->code)
        return false;
    g_autoptr(GArray) sites = point->site == SITE_GC_CLOCK
                                  ? gc_sites_of_clock(search->code)
                                  : gc_sites_of_sweep(search->code, search->layout);

    for (guint i = 0; i < sites->len; i++) {
        const struct gc_site *site = &g_array_index(sites, struct gc_site, i);
        const struct probe_place place = {.site = point->site, .operand = site->operand};

        if (!add_site(search, place, site->address, 0))
            return false;
    }
    return sites->len > 0;
}

static bool add_refills(const struct search *search)
{
    if (!search->code)
        return false;
    g_autoptr(GArray) sites = refill_sites_find(search->code, search->layout);

    for (guint i = 0; i < sites->len; i++) {
        const struct refill_site *site = &g_array_index(sites, struct refill_site, i);
        const struct probe_place place = {.site = SITE_REFILL, .operand = site->page};

        if (!add_site(search, place, site->address, 0))
            return false;
    }
    return sites->len > 0;
}

static bool follow(const struct search *search, const struct recipe *recipe)
{
    for (const struct point *point = recipe->points;
         point < recipe->points + MAX_POINTS && point->name; point++) {
        const bool is_found = point->flags & C_CALLS          ? add_c_calls(search, point)
                              : point->flags & GC_SITES       ? add_gc_sites(search, point)
                              : point->flags & REFILLS        ? add_refills(search)
                              : recipe->source == SOURCE_USDT ? add_notes(search, point)
                                                              : add_functions(search, point);

        if (!is_found && !(point->flags & OPTIONAL))
            return false;
    }
    return true;
}

void ruby_sites_search_only(uint32_t kinds)
{
    searched_kinds = kinds;
}

void ruby_sites_find(const struct elf_file *file, const struct ruby_version *version,
                     struct ruby_sites *sites)
{
    if (!searched_kinds)
        return;
    const struct ruby_layout *layout = ruby_layout_nearest(version);
    g_autoptr(GArray) notes = elf_usdt_notes(file);
    g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(struct function_symbol));
    g_auto(c_call_places_t) c_calls =
        searched_kinds >> PROBE_CALLS & 1 ? c_calls_find(file, notes) : (struct c_call_places){0};
    g_autoptr(code_search_t) code = code_search_new(file);
    struct search search = {file, layout, code, notes, functions, &c_calls, sites};

    elf_file_each_function(file, true, keep_if_named, &search);
    for (size_t i = 0; layout && i < G_N_ELEMENTS(recipes); i++) {
        const struct recipe *recipe = &recipes[i];
        const enum probe_kind kind = recipe->points[0].site >> PROBE_KIND_SHIFT;
        const uint32_t count_before = sites->count;

        // A later version's functions may have other arguments.
        if (!(searched_kinds >> kind & 1) || sites->sources[kind] ||
            (recipe->fits && !recipe->fits(layout)) ||
            (recipe->source == SOURCE_UPROBE && !ruby_layout_is_exact(layout, version)))
            continue;
        if (follow(&search, recipe))
            sites->sources[kind] = recipe->source;
        else
            sites->count = count_before;
    }
}
