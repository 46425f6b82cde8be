#include "ruby/refill_sites.h"

#include <string.h>

#include "bpf/arch.h"

#define MAX_DECODED_SIZE (2U << 20) // of all functions together
#define LOOKUP_COST      64         // of that, for each function that is looked up
#define MAX_SITES        64
#define MAX_DISTANCE     32 // instructions from the first store to the load, or to the second

#define X86_16_BITS      0x66
#define X86_LONGEST_HEAD 6           // that prefix, REX, the opcode, ModRM, SIB and an offset
#define ARM64_STORE_16   0x79000000U // strh, with an offset
#define ARM64_BASE_BITS  0x3e0U
#define ARM64_ZERO       31U

static bool clears(const struct move *move, uint8_t offset, size_t size)
{
    return move->kind == MOVE_STORE_ZERO && move->offset == offset && move->size == size;
}

static bool clears_list(const struct move *move, const struct heap_page_layout *page)
{
    return clears(move, page->freelist, sizeof(uint64_t));
}

static bool clears_count(const struct move *move, const struct heap_page_layout *page)
{
    return clears(move, page->free_slots, sizeof(uint16_t));
}

static bool loads_list(const struct move *move, const struct heap_page_layout *page)
{
    return move->kind == MOVE_LOAD && move->offset <= page->freelist &&
           page->freelist + (int32_t)sizeof(uint64_t) <= move->offset + move->size;
}

// Whether a move that passes the test lies in that direction, on the same page and the same path.
static bool is_near(const GArray *moves, guint from, int direction,
                    bool (*test)(const struct move *move, const struct heap_page_layout *page),
                    const struct heap_page_layout *page)
{
    const uint8_t base = g_array_index(moves, struct move, from).base;

    for (guint i = from + direction, n = 0; i < moves->len && n < MAX_DISTANCE;
         i += direction, n++) {
        const struct move *move = &g_array_index(moves, struct move, i);

        if (move->kind == MOVE_TRANSFER || (move->changed >> base & 1))
            break;
        if (move->base == base && test(move, page))
            return true;
    }
    return false;
}

// The count may be cleared before the list is read, but the list cannot.
static bool starts_refill(const GArray *moves, guint at, const struct heap_page_layout *page)
{
    const struct move *move = &g_array_index(moves, struct move, at);

    if (clears_list(move, page))
        return is_near(moves, at, -1, loads_list, page) &&
               is_near(moves, at, 1, clears_count, page);
    return clears_count(move, page) && is_near(moves, at, 1, clears_list, page) &&
           (is_near(moves, at, -1, loads_list, page) || is_near(moves, at, 1, loads_list, page));
}

static void add_site(GArray *sites, const struct move *move, uint8_t page)
{
    const struct refill_site site = {move->address, {OPERAND_REGISTER, page, 0}};

    g_array_append_val(sites, site);
}

// A probe on a store takes a second trap, which costs several times the first in a virtual machine.
// One on a jump does not. So the jumps that lead to the store are probed instead, if each of them
// goes there just when the register holds a page. Returns whether they do.
static bool add_ways_in(GArray *sites, const GArray *moves, guint at)
{
    const struct move *store = &g_array_index(moves, struct move, at);
    const struct move *const first = &g_array_index(moves, struct move, 0);
    const struct move *before = store;

    do {
        if (before == first || store - before > MAX_DISTANCE ||
            (--before)->changed >> store->base & 1)
            return false;
    } while (before->kind != MOVE_TRANSFER);

    for (const struct move *move = first; move < first + moves->len; move++) {
        const bool jumps_in = move->target > before->address && move->target <= store->address;
        const bool falls_in = move == before && move->jump != JUMP_ALWAYS;

        if (!jumps_in && !falls_in)
            continue;
        if (move->jump != JUMP_ALWAYS &&
            (move->base != store->base ||
             move->jump != (jumps_in ? JUMP_UNLESS_ZERO : JUMP_IF_ZERO)))
            return false;
        add_site(sites, move, store->base);
    }
    return true;
}

GArray *refill_sites_in(const struct machine_code *function, const struct heap_page_layout *page)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct refill_site));
    g_autoptr(GArray) moves = moves_decode(function);

    for (guint i = 0; i < moves->len && sites->len < MAX_SITES; i++) {
        const struct move *move = &g_array_index(moves, struct move, i);
        const guint count = sites->len;

        if (starts_refill(moves, i, page) && (!add_ways_in(sites, moves, i) || sites->len == count))
            add_site(g_array_set_size(sites, count), move, move->base);
    }
    return sites;
}

// The list is read and cleared close by, so its offset is there twice.
static bool has_list_near(const uint8_t *bytes, const struct heap_page_layout *page)
{
    unsigned count = 0;

    for (int i = 2 - CODE_SEARCH_MARGIN; i < CODE_SEARCH_MARGIN; i++)
        count +=
            bytes[i] == page->freelist && (bytes[i - 1] >> 6 == 1 || (bytes[i - 2] & 0xc7) == 0x44);
    return count >= 2;
}

// Whether the bytes could start a store of 16 bits to the count. Few functions have one, and only
// those are decoded.
static bool may_clear_count(const uint8_t bytes[X86_LONGEST_HEAD],
                            const struct heap_page_layout *page)
{
    uint32_t instruction;

    if (!ARCH_IS_X86) {
        memcpy(&instruction, bytes, sizeof(instruction));
        return (instruction & ~ARM64_BASE_BITS) ==
               (ARM64_STORE_16 | (uint32_t)(page->free_slots / sizeof(uint16_t)) << 10 |
                ARM64_ZERO);
    }
    if (bytes[0] != X86_16_BITS)
        return false;

    const uint8_t *opcode = bytes + ((bytes[1] & 0xf0) == 0x40 ? 2 : 1);
    const bool is_mov_or_and = *opcode == 0x89 || *opcode == 0xc7 || *opcode == 0x83;
    const bool has_short_offset = opcode[1] >> 6 == 1;
    const bool has_sib = (opcode[1] & 7) == 4;
    return is_mov_or_and && has_short_offset && opcode[has_sib ? 3 : 2] == page->free_slots &&
           has_list_near(bytes, page);
}

GArray *refill_sites_find(const struct code_search *code, const struct ruby_layout *layout)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct refill_site));
    const struct elf_range all = code_search_range(code);
    const uint8_t *bytes = code_search_bytes(code, all.start);
    // A byte that the store always has, and where.
    const uint8_t sign = ARCH_IS_X86 ? X86_16_BITS : ARM64_STORE_16 >> 24;
    const size_t sign_at = ARCH_IS_X86 ? 0 : 3;
    uint64_t budget = layout->page.freelist ? MAX_DECODED_SIZE : 0;

    for (uint64_t at = 0; at < all.size && budget && sites->len < MAX_SITES; at++) {
        const uint8_t *found = memchr(bytes + at + sign_at, sign, all.size - at);
        if (!found)
            break;
        at = (uint64_t)(found - bytes) - sign_at;
        if (!may_clear_count(bytes + at, &layout->page))
            continue;
        const struct elf_range range = code_search_function(code, all.start + at);

        budget -= MIN(budget, LOOKUP_COST);
        if (!range.size || range.size > budget)
            continue;
        const struct machine_code function = {
            ARCH_IS_X86 ? INSTRUCTIONS_X86_64 : INSTRUCTIONS_ARM64,
            code_search_bytes(code, range.start), range.size, range.start};
        g_autoptr(GArray) more = refill_sites_in(&function, &layout->page);

        g_array_append_vals(sites, more->data, MIN(more->len, MAX_SITES - sites->len));
        budget -= range.size;
        at = MAX(at, range.start + range.size - all.start - 1);
    }
    return sites;
}
