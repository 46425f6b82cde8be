#include "native/cfi_check.h"

#include <dwarf.h>
#include <string.h>

#include <elfutils/libdw.h>

#define MAX_REGISTER        255
#define MAX_EXPRESSION_SIZE 255
#define MAX_COMMON_SIZE     256
#define MAX_REMEMBERED      64
#define MAX_PROGRAM_SIZE    (256U << 10)
#define MAX_NUMBER_SIZE     10
#define PRIMARY_MASK        0xc0

// Each letter is a register, a number or an expression; a digit is that many bytes.
static const char *const operands[] = {
    [DW_CFA_nop] = "",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rr",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "e",
    [DW_CFA_expression] = "re",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "re",
    [DW_CFA_GNU_window_save] = "",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
};

struct cursor {
    const uint8_t *at;
    const uint8_t *end;
};

static bool skip(struct cursor *cursor, uint64_t size)
{
    if (cursor->at > cursor->end || size > (uint64_t)(cursor->end - cursor->at))
        return false;
    cursor->at += size;
    return true;
}

static bool take_operand(struct cursor *cursor, char kind)
{
    uint64_t value = 0;

    if (g_ascii_isdigit(kind))
        return skip(cursor, (uint64_t)g_ascii_digit_value(kind));
    for (unsigned int i = 0; i == 0 || cursor->at[-1] & 0x80; i++) {
        if (i == MAX_NUMBER_SIZE || !skip(cursor, 1))
            return false;
        value |= (uint64_t)(cursor->at[-1] & 0x7f) << (7 * i);
    }
    if (kind == 'e')
        return value <= MAX_EXPRESSION_SIZE && skip(cursor, value);
    return kind == 'n' || value <= MAX_REGISTER;
}

static bool check_program(struct cfi_check *check, struct cursor cursor)
{
    const uint64_t size = (uint64_t)(cursor.end - cursor.at);
    int remembered = 0;

    if (size > MAX_PROGRAM_SIZE || size > check->budget)
        return false;
    check->budget -= size;
    while (cursor.at < cursor.end) {
        const uint8_t code = *cursor.at++;
        const char *kinds = code < G_N_ELEMENTS(operands) ? operands[code] : NULL;

        if (code & PRIMARY_MASK)
            kinds = (code & PRIMARY_MASK) == DW_CFA_offset ? "n" : "";
        remembered += code == DW_CFA_remember_state;
        remembered -= code == DW_CFA_restore_state && remembered > 0;
        if (!kinds || remembered > MAX_REMEMBERED)
            return false;
        for (; *kinds; kinds++) {
            if (!take_operand(&cursor, *kinds))
                return false;
        }
    }
    return true;
}

// 0 for the encodings that no compiler uses for code.
static size_t pointer_size(uint8_t encoding)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};

    return (encoding & 0x70) <= DW_EH_PE_pcrel ? sizes[encoding & 7] : 0;
}

// Of the two addresses that each of its functions' entries starts with; 0 if in doubt.
static size_t address_size(const Dwarf_CIE *common)
{
    struct cursor data = {common->augmentation_data,
                          common->augmentation_data + common->augmentation_data_size};
    const char *letter = common->augmentation;
    uint8_t encoding = DW_EH_PE_absptr;

    if (*letter && *letter++ != 'z')
        return 0;
    for (; *letter && strchr("PLR", *letter); letter++) {
        if (!skip(&data, 1))
            return 0;

        const uint8_t given = data.at[-1];
        if (*letter == 'P' && !(pointer_size(given) && skip(&data, pointer_size(given))))
            return 0;
        encoding = *letter == 'R' ? given : encoding;
    }
    return letter[strspn(letter, "SBG")] ? 0 : pointer_size(encoding);
}

static bool check_function(struct cfi_check *check, const Dwarf_FDE *function)
{
    struct cursor cursor = {function->start, function->end};
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;

    if (function->CIE_pointer >= check->frames->d_size ||
        dwarf_next_cfi(check->ident, check->frames, true, function->CIE_pointer, &next, &entry) ||
        !dwarf_cfi_cie_p(&entry) || next - function->CIE_pointer > MAX_COMMON_SIZE)
        return false;

    const Dwarf_CIE *common = &entry.cie;
    const size_t size = address_size(common);
    return size && skip(&cursor, 2 * size) &&
           (!*common->augmentation || take_operand(&cursor, 'e')) &&
           check_program(check, (struct cursor){common->initial_instructions,
                                                common->initial_instructions_end}) &&
           check_program(check, cursor);
}

bool cfi_check_all(struct cfi_check *check)
{
    Dwarf_CFI_Entry entry;

    for (Dwarf_Off offset = 0;;) {
        const int result =
            dwarf_next_cfi(check->ident, check->frames, true, offset, &offset, &entry);

        if (result != 0)
            return result > 0;
        if (!dwarf_cfi_cie_p(&entry) && !check_function(check, &entry.fde))
            return false;
    }
}

bool cfi_check_at(struct cfi_check *check, uint64_t offset)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off next;

    return offset < check->frames->d_size &&
           dwarf_next_cfi(check->ident, check->frames, true, offset, &next, &entry) == 0 &&
           !dwarf_cfi_cie_p(&entry) && check_function(check, &entry.fde);
}
