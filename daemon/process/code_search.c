#include "process/code_search.h"

#include <string.h>

#include "bpf/arch.h"
#include "process/function_table.h"
#include "process/moves.h"

#define MAX_CODE_SIZE    (64U << 20)
#define MAX_REFERENCES   64
#define MAX_STUBS        4          // of one function
#define MAX_DECODED_SIZE (1U << 20) // of all functions together

#define MAX_TRIES    (1U << 16) // of instructions that may complete an address
#define MAX_PAGE_AGE (8U << 10) // bytes, from an `adrp` to its use

#define X86_CALL          0xe8
#define X86_JUMP          0xe9
#define X86_BOUNDS_PREFIX 0xf2
#define X86_LANDING_PAD   0xfa1e0ff3U
#define X86_SIZE          5 // of an address, with the byte before it
#define ARM64_LANDING_PAD 0xd503245fU
#define ARM64_WIDTH       4

struct code_search {
    const struct elf_file *file;
    struct elf_range range;
    uint8_t *buffer;
    struct function_table functions;
    uint64_t decoded_size;
};

const uint8_t *code_search_bytes(const struct code_search *code, uint64_t address)
{
    return code->buffer + CODE_SEARCH_MARGIN + (address - code->range.start);
}

static void add_reference(const struct code_search *code, uint64_t address, bool is_call,
                          GArray *references)
{
    if (references->len == MAX_REFERENCES)
        return;
    const struct code_reference reference = {address, code_search_function(code, address), is_call};

    g_array_append_val(references, reference);
}

// A distance takes the last four bytes of its instruction, and the two before those tell what for.
static bool takes_distance(const uint8_t *bytes)
{
    const uint8_t before = *(bytes - 1);

    return *bytes == X86_CALL || *bytes == X86_JUMP ||
           (before == 0x0f && (*bytes & 0xf0) == 0x80) ||                   // a branch
           ((before == 0x8d || before == 0xff) && (*bytes & 0xc7) == 0x05); // lea; through a slot
}

// The third byte of the distance stays the same for long runs of code, so memchr() can seek it.
static void search_x86(const struct code_search *code, uint64_t target, GArray *references)
{
    const uint8_t *bytes = code_search_bytes(code, code->range.start);
    const uint32_t first_distance = (uint32_t)(target - code->range.start - X86_SIZE);

    for (uint64_t at = 0; at < code->range.size;) {
        const uint32_t distance = first_distance - (uint32_t)at;
        const uint64_t run = MIN((distance & 0xffff) + 1, code->range.size - at);
        const uint8_t *found = memchr(bytes + at + 3, (uint8_t)(distance >> 16), run);

        at = found ? (uint64_t)(found - 3 - bytes) : at + run;
        if (found && code_search_word(bytes + at + 1) == first_distance - (uint32_t)at &&
            takes_distance(bytes + at))
            add_reference(code, code->range.start + at, bytes[at] == X86_CALL, references);
        at += found != NULL;
    }
}

// A program that is loaded at a fixed address moves the address itself into a register.
static void search_x86_fixed(const struct code_search *code, uint32_t target, GArray *references)
{
    const uint8_t *bytes = code_search_bytes(code, code->range.start);
    const uint8_t *end = bytes + code->range.size;

    for (const uint8_t *at = bytes; (at = memmem(at, end - at, &target, sizeof(target))); at++) {
        if ((*(at - 1) & 0xf8) == 0xb8)
            add_reference(code, code->range.start + (uint64_t)(at - 1 - bytes), false, references);
    }
}

// Whether the last `adrp` into the instruction's base register was of the target's page.
static bool has_page(const struct code_search *code, uint64_t address, uint64_t target)
{
    const uint32_t base = code_search_word(code_search_bytes(code, address)) >> 5 & 31;

    for (uint64_t at = address; at > code->range.start && address - at < MAX_PAGE_AGE;) {
        at -= ARM64_WIDTH;

        const uint32_t word = code_search_word(code_search_bytes(code, at));
        if ((word & 0x9f00001f) == (0x90000000 | base))
            return ((word >> 3 & 0x1ffffc) | (word >> 29 & 3)) ==
                   (((target >> 12) - (at >> 12)) & 0x1fffff);
    }
    return false;
}

// The address of data is made in two steps: `adrp` for its page, and then `add` or `ldr`.
static void search_arm64(const struct code_search *code, uint64_t target, GArray *references)
{
    const uint8_t *bytes = code_search_bytes(code, code->range.start);
    const uint32_t add = 0x91000000 | (uint32_t)(target & 0xfff) << 10;
    const uint32_t load = 0xf9400000 | (uint32_t)(target & 0xff8) << 7;
    const bool is_code = target - code->range.start < code->range.size;
    uint32_t tries = 0;

    for (uint64_t at = 0; at < code->range.size && tries < MAX_TRIES; at += ARM64_WIDTH) {
        const uint64_t address = code->range.start + at;
        const uint32_t word = code_search_word(bytes + at);
        const uint32_t operation = word & 0xfffffc00;

        if ((word & 0x7fffffff) == (0x14000000 | ((target - address) >> 2 & 0x3ffffff)) &&
            is_code) {
            add_reference(code, address, word >> 31, references); // b, bl
        } else if (operation == add || (operation == load && !is_code)) {
            tries++;
            if (has_page(code, address, target))
                add_reference(code, address, false, references);
        }
    }
}

struct code_search *code_search_new(const struct elf_file *file)
{
    const struct elf_range range = elf_file_segments(file)->code;

    if (range.size > MAX_CODE_SIZE)
        return NULL;
    g_autoptr(code_search_t) code = g_new(struct code_search, 1);
    *code = (struct code_search){
        .file = file, .range = range, .buffer = g_malloc0(range.size + 2ULL * CODE_SEARCH_MARGIN)};
    if (!function_table_read(file, &code->functions) ||
        !elf_file_read(file, range.start, code->buffer + CODE_SEARCH_MARGIN, range.size))
        return NULL;
    return g_steal_pointer(&code);
}

void code_search_free(struct code_search *code)
{
    if (!code)
        return;
    g_free(code->buffer);
    g_free(code);
}

struct elf_range code_search_range(const struct code_search *code)
{
    return code->range;
}

struct elf_range code_search_function(const struct code_search *code, uint64_t address)
{
    const struct elf_range function = function_table_range(&code->functions, code->file, address);
    const uint64_t first = function.start - code->range.start;

    return first < code->range.size && function.size <= code->range.size - first
               ? function
               : (struct elf_range){0};
}

static void add_references(const struct code_search *code, uint64_t target, GArray *references)
{
    if (!target || references->len == MAX_REFERENCES)
        return;
    (ARCH_IS_X86 ? search_x86 : search_arm64)(code, target, references);
    if (ARCH_IS_X86 && elf64_getehdr(elf_file_handle(code->file))->e_type == ET_EXEC)
        search_x86_fixed(code, (uint32_t)target, references);
}

GArray *code_search_references(const struct code_search *code, uint64_t target)
{
    GArray *references = g_array_new(FALSE, FALSE, sizeof(struct code_reference));

    add_references(code, target, references);
    return references;
}

static bool is_in_stubs(const struct elf_file *file, uint64_t address)
{
    static const char *const names[] = {".plt", ".plt.got", ".plt.sec"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const struct elf_range section = elf_file_section(file, names[i]);
        if (address - section.start < section.size)
            return true;
    }
    return false;
}

// `address` is where the stub refers to its slot.
static uint64_t start_of_stub(const struct code_search *code, uint64_t address)
{
    const uint8_t *use = code_search_bytes(code, address);
    const uint8_t *start =
        use - (ARCH_IS_X86 ? 1 + (*(use - 2) == X86_BOUNDS_PREFIX) : ARM64_WIDTH);

    if (code_search_word(start - sizeof(uint32_t)) ==
        (ARCH_IS_X86 ? X86_LANDING_PAD : ARM64_LANDING_PAD))
        start -= sizeof(uint32_t);
    return address - (uint64_t)(use - start);
}

GArray *code_search_import_references(const struct code_search *code, const char *name)
{
    const uint64_t slots[] = {elf_file_find_import(code->file, name),
                              elf_file_find_stub_import(code->file, name)};
    g_autoptr(GArray) direct = g_array_new(FALSE, FALSE, sizeof(struct code_reference));
    GArray *references = g_array_new(FALSE, FALSE, sizeof(struct code_reference));
    unsigned stubs = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
        add_references(code, slots[i], direct);
    for (guint i = 0; i < direct->len && stubs < MAX_STUBS; i++) {
        const struct code_reference reference = g_array_index(direct, struct code_reference, i);
        const bool is_stub = is_in_stubs(code->file, reference.address);

        stubs += is_stub;
        if (is_stub)
            add_references(code, start_of_stub(code, reference.address), references);
        else
            g_array_append_val(references, reference);
    }
    return references;
}

GArray *code_search_decode(struct code_search *code, struct elf_range function)
{
    code->decoded_size += function.size;
    if (!function.size || code->decoded_size > MAX_DECODED_SIZE)
        return g_array_new(FALSE, FALSE, sizeof(struct move));
    return moves_decode(&(struct machine_code){
        ARCH_IS_X86 ? INSTRUCTIONS_X86_64 : INSTRUCTIONS_ARM64,
        code_search_bytes(code, function.start), function.size, function.start});
}
