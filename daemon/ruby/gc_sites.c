#include "ruby/gc_sites.h"

#include <string.h>
#include <time.h>

#include "bpf/arch.h"
#include "process/moves.h"

#define MAX_DISTANCE 12 // instructions, between those that belong together
#define MAX_SPREAD   32 // bytes, likewise
#define MAX_TRIES    16384
#define STEP         (ARCH_IS_X86 ? 1 : 4)

#define X86_MOV_TO_EDI   0xbf
#define X86_REX_MASK     0xf8
#define X86_REX          0x40 // of an operation on less than 64 bits
#define X86_REX_64       0x48
#define X86_ALL_BUT_MODE 0xfcU
#define ARM64_MOV_TO_W0  0x52800000U
#define ARM64_NO_TARGET  0xffffffe0U // masks
#define ARM64_NO_OPERAND 0xfffffc00U

static const uint8_t argument_words[] = ARCH_ARGUMENT_WORDS;

static const struct move *move_at(const GArray *moves, guint i)
{
    return &g_array_index(moves, struct move, i);
}

static bool chooses_process_clock(const uint8_t *bytes)
{
    return ARCH_IS_X86
               ? bytes[0] == X86_MOV_TO_EDI &&
                     code_search_word(bytes + 1) == CLOCK_PROCESS_CPUTIME_ID
               : code_search_word(bytes) == (ARM64_MOV_TO_W0 | CLOCK_PROCESS_CPUTIME_ID << 5);
}

// The call that the reference is in or leads to, if it is for that clock; else 0.
static uint64_t find_clock_call(const struct code_search *code, const GArray *moves,
                                uint64_t reference)
{
    guint call = 0;

    while (call + 1 < moves->len && (move_at(moves, call + 1)->address <= reference ||
                                     move_at(moves, call)->kind != MOVE_TRANSFER))
        call++;
    for (guint i = call; call + 1 < moves->len && i-- > 0 && call - i <= MAX_DISTANCE;) {
        const struct move *move = move_at(moves, i);

        if (move->changed >> argument_words[0] & 1)
            return chooses_process_clock(code_search_bytes(code, move->address))
                       ? move_at(moves, call)->address
                       : 0;
    }
    return 0;
}

// Only to spare decoding most functions.
static bool is_near(const uint8_t *bytes, bool (*test)(const uint8_t *bytes))
{
    for (int distance = -MAX_SPREAD; distance <= MAX_SPREAD; distance += STEP) {
        if (test(bytes + distance))
            return true;
    }
    return false;
}

GArray *gc_sites_of_clock(struct code_search *code)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct gc_site));
    g_autoptr(GArray) references = code_search_import_references(code, "clock_gettime");

    for (guint i = 0; i < references->len; i++) {
        const struct code_reference *reference =
            &g_array_index(references, struct code_reference, i);

        if (!is_near(code_search_bytes(code, reference->address), chooses_process_clock))
            continue;
        g_autoptr(GArray) moves = code_search_decode(code, reference->function);
        const struct gc_site site = {find_clock_call(code, moves, reference->address),
                                     {OPERAND_REGISTER, argument_words[1], 0}};

        if (site.address)
            g_array_append_val(sites, site);
    }
    return sites;
}

// The mode is the lowest two bits of the flags.
static bool clears_mode(const uint8_t *bytes)
{
    const uint32_t word = code_search_word(bytes);

    if (ARCH_IS_X86) // and
        return (word & 0xfff8ff) == (X86_ALL_BUT_MODE << 16 | 0xe083);
    return (word & ARM64_NO_OPERAND) == 0x33000400 || // bfxil
           (word & ARM64_NO_OPERAND) == 0x121e7400 || (word & ARM64_NO_OPERAND) == 0x121e3400;
}

static bool gives_sweeping(const uint8_t *bytes)
{
    const uint32_t word = code_search_word(bytes);

    if (ARCH_IS_X86) // or, add
        return (word & 0xfff0ff) == 0x02c083;
    return (word & ARM64_NO_TARGET) == (ARM64_MOV_TO_W0 | 2 << 5) ||
           (word & ARM64_NO_OPERAND) == 0x321f0000; // orr
}

static bool comes_before(const struct code_search *code, const GArray *moves, guint store,
                         bool (*test)(const uint8_t *bytes))
{
    for (guint i = store;
         i-- > 0 && store - i <= MAX_DISTANCE && move_at(moves, i)->kind != MOVE_TRANSFER;) {
        const uint8_t *bytes = code_search_bytes(code, move_at(moves, i)->address);

        if (test(bytes + (ARCH_IS_X86 && (bytes[0] & X86_REX_MASK) == X86_REX)))
            return true;
    }
    return false;
}

static void add_sweeps(struct code_search *code, struct elf_range function,
                       const struct ruby_layout *layout, GArray *sites)
{
    g_autoptr(GArray) moves = code_search_decode(code, function);

    for (guint i = 0; i < moves->len; i++) {
        const struct move *move = move_at(moves, i);
        const struct gc_site site = {move->address, {OPERAND_REGISTER, move->base, 0}};

        if (move->kind == MOVE_STORE && move->offset == layout->gc_flags &&
            move->size <= sizeof(uint16_t) && comes_before(code, moves, i, clears_mode) &&
            comes_before(code, moves, i, gives_sweeping))
            g_array_append_val(sites, site);
    }
}

GArray *gc_sites_of_sweep(struct code_search *code, const struct ruby_layout *layout)
{
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct gc_site));
    const struct elf_range range = code_search_range(code);
    const uint8_t *bytes = code_search_bytes(code, range.start);
    unsigned tries = 0;

    for (uint64_t at = 0; at < range.size && tries < MAX_TRIES; at += STEP) {
        if (ARCH_IS_X86) {
            const uint8_t *mask = memchr(bytes + at + 2, X86_ALL_BUT_MODE, range.size - at);
            if (!mask)
                break;
            at = (uint64_t)(mask - 2 - bytes);
        }
        if (!clears_mode(bytes + at) ||
            (ARCH_IS_X86 && (*(bytes + at - 1) & X86_REX_MASK) == X86_REX_64))
            continue;
        tries++;
        if (!is_near(bytes + at, gives_sweeping))
            continue;
        const struct elf_range function = code_search_function(code, range.start + at);

        add_sweeps(code, function, layout, sites);
        if (function.size)
            at = function.start + function.size - range.start - STEP;
    }
    return sites;
}
