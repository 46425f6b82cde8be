#include "process/elf_sites.h"

#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdlib.h>
#include <string.h>

#include "bpf/arch.h"

#define NOTE_TYPE_USDT    3
#define MAX_FUNCTION_SIZE (64U << 10)
#define X86_RETURN        0xc3
#define ARM64_RETURN      0xd65f03c0

// Three addresses, then three strings. The second address is that of a marker section when the file
// was linked, which shows how far a prelinker has moved the others since.
static bool parse_note(const char *text, size_t size, uint64_t marker, struct usdt_note *note)
{
    const char **const strings[] = {&note->provider, &note->name, &note->arguments};
    uint64_t addresses[3];
    size_t at = sizeof(addresses);

    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        if (at >= size || !memchr(text + at, '\0', size - at))
            return false;
        *strings[i] = text + at;
        at += strlen(text + at) + 1;
    }
    memcpy(addresses, text, sizeof(addresses));
    const uint64_t moved = marker ? marker - addresses[1] : 0;
    note->address = addresses[0] + moved;
    note->semaphore = addresses[2] ? addresses[2] + moved : 0;
    return true;
}

GArray *elf_usdt_notes(const struct elf_file *file)
{
    GArray *notes = g_array_new(FALSE, FALSE, sizeof(struct usdt_note));
    const uint64_t marker = elf_file_section(file, ".stapsdt.base").start;
    Elf_Data *data = elf_getdata(elf_file_find_section(file, ".note.stapsdt"), NULL);
    struct usdt_note note;
    GElf_Nhdr header;
    size_t name;
    size_t text;

    for (size_t at = 0; data && (at = gelf_getnote(data, at, &header, &name, &text));) {
        if (header.n_type == NOTE_TYPE_USDT &&
            parse_note((const char *)data->d_buf + text, header.n_descsz, marker, &note))
            g_array_append_val(notes, note);
    }
    return notes;
}

// Its place among the registers that the kernel saves, or -1.
static int register_word(const char *name)
{
    static const char *const x86[] = {"r15", "r14", "r13", "r12", "rbp", "rbx", "r11", "r10",
                                      "r9",  "r8",  "rax", "rcx", "rdx", "rsi", "rdi"};
    guint64 number;

    if (g_str_equal(name, ARCH_IS_X86 ? "rsp" : "sp"))
        return ARCH_SP_WORD;
    if (!ARCH_IS_X86)
        return name[0] == 'x' && g_ascii_string_to_unsigned(name + 1, 10, 0, 30, &number, NULL)
                   ? (int)number
                   : -1;
    for (size_t i = 0; i < G_N_ELEMENTS(x86); i++) {
        if (g_str_equal(name, x86[i]))
            return (int)i;
    }
    return -1;
}

bool usdt_operand(const char *arguments, size_t index, struct probe_operand *operand)
{
    // 8@%rax, 8@-16(%rbp); 8@x0, 8@[sp, 16].
    const char *const form =
        ARCH_IS_X86
            ? "^-?8@(?:%(?<register>\\w+)|(?<offset>-?\\d{1,5})?\\(%(?<base>\\w+)\\))(?: |$)"
            : "^-?8@(?:(?<register>\\w+)|\\[(?<base>\\w+)(?:, (?<offset>-?\\d{1,5}))?\\])(?: |$)";
    g_auto(GStrv) each = g_regex_split_simple("(?<!,) ", arguments, G_REGEX_RAW, 0);
    g_autoptr(GRegex) regex = g_regex_new(form, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (index >= g_strv_length(each) || !g_regex_match(regex, each[index], 0, &match))
        return false;
    g_autofree char *plain = g_match_info_fetch_named(match, "register");
    g_autofree char *base = g_match_info_fetch_named(match, "base");
    g_autofree char *digits = g_match_info_fetch_named(match, "offset");
    const bool is_plain = plain && *plain;
    const int word = register_word(is_plain ? plain : base);
    const long offset = digits ? strtol(digits, NULL, 10) : 0;

    *operand = (struct probe_operand){.form = is_plain ? OPERAND_REGISTER : OPERAND_MEMORY,
                                      .word = (uint8_t)word,
                                      .offset = (int16_t)offset};
    return word >= 0 && offset == operand->offset;
}

// On x86-64 any byte may look like a return. But a real one follows the instruction that frees the
// frame, so the call frame information starts a new row exactly there.
static bool starts_instruction(Dwarf_CFI *frames, uint64_t address)
{
    Dwarf_Frame *frame = NULL;
    Dwarf_Frame *before = NULL;
    Dwarf_Addr end = 0;

    if (frames && dwarf_cfi_addrframe(frames, address, &frame) == 0 &&
        dwarf_cfi_addrframe(frames, address - 1, &before) == 0)
        dwarf_frame_info(before, NULL, &end, NULL);
    free(frame);
    free(before);
    return end == address;
}

GArray *elf_returns(const struct elf_file *file, struct elf_range function)
{
    GArray *returns = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    const size_t width = ARCH_IS_X86 ? 1 : sizeof(uint32_t);

    if (function.size > MAX_FUNCTION_SIZE || !elf_file_has_modest_frames(file))
        return returns;
    g_autofree uint8_t *code = g_malloc(function.size);
    if (!elf_file_read(file, function.start, code, function.size))
        return returns;

    Dwarf_CFI *frames = ARCH_IS_X86 ? dwarf_getcfi_elf(elf_file_handle(file)) : NULL;
    for (size_t at = 0; at + width <= function.size; at += width) {
        const uint64_t address = function.start + at;
        uint32_t instruction = 0;

        memcpy(&instruction, code + at, width);
        if (ARCH_IS_X86 ? instruction == X86_RETURN && starts_instruction(frames, address)
                        : instruction == ARM64_RETURN)
            g_array_append_val(returns, address);
    }
    dwarf_cfi_end(frames);
    return returns;
}
