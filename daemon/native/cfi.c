#include "native/cfi.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include <elfutils/libdw.h>

#include "native/cfi_check.h"
#include "process/function_table.h"

#define STACK_DEPTH  8
#define CHECK_PASSES 8 // bounds the work on entries that overlap

static const uint8_t unwound[ARCH_UNWOUND_COUNT] = ARCH_UNWOUND_REGISTERS;

struct cfi {
    Dwarf_CFI *frames;
    struct function_table table;
};

static bool is_sound(const struct cfi *cfi, const struct elf_file *file)
{
    const struct elf_range section = elf_file_section(file, ".eh_frame");
    struct cfi_check check = {
        .ident = (const unsigned char *)elf_getident(elf_file_handle(file), NULL),
        .frames = elf_rawdata(elf_file_find_section(file, ".eh_frame"), NULL),
        .budget = CHECK_PASSES * section.size,
    };

    if (!check.ident || !check.frames || !check.frames->d_buf || !cfi_check_all(&check))
        return false;
    for (uint32_t i = 0; i < cfi->table.count; i++) {
        if (!cfi_check_at(&check, function_table_entry(&cfi->table, i) - section.start))
            return false;
    }
    return true;
}

struct cfi *cfi_open(const struct elf_file *file)
{
    struct cfi *cfi = g_new0(struct cfi, 1);

    if (file && elf_file_has_modest_frames(file) && function_table_read(file, &cfi->table) &&
        is_sound(cfi, file))
        cfi->frames = dwarf_getcfi_elf(elf_file_handle(file));
    return cfi;
}

void cfi_close(struct cfi *cfi)
{
    dwarf_cfi_end(cfi->frames);
    g_free(cfi);
}

uint64_t cfi_function_start(const struct cfi *cfi, uint64_t address)
{
    return function_table_start(&cfi->table, address);
}

static struct cfi_operation compact(const Dwarf_Op *op)
{
    if (op->atom == DW_OP_bregx)
        return (struct cfi_operation){DW_OP_bregx, (uint8_t)MIN(op->number, UINT8_MAX),
                                      (int32_t)op->number2};
    if (op->atom == DW_OP_regx)
        return (struct cfi_operation){DW_OP_bregx, (uint8_t)MIN(op->number, UINT8_MAX), 0};
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return (struct cfi_operation){DW_OP_bregx, op->atom - DW_OP_breg0, (int32_t)op->number};
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return (struct cfi_operation){DW_OP_consts, 0, op->atom - DW_OP_lit0};
    return (struct cfi_operation){op->atom, 0, (int32_t)op->number};
}

// Rules are added in order.
static bool add_rule(struct cfi_step *step, size_t index, const Dwarf_Op *ops, size_t count)
{
    struct cfi_rule *rule = &step->rules[index];
    const bool ends_as_value = count && ops[count - 1].atom == DW_OP_stack_value;

    rule->first = index ? rule[-1].first + rule[-1].count : 0;
    if (count > G_N_ELEMENTS(step->operations) - rule->first)
        return false;
    if (!count)
        rule->kind = ops ? CFI_UNDEFINED : CFI_SAME;
    else
        rule->kind = !index || ends_as_value || ops->atom == DW_OP_regx ? CFI_VALUE : CFI_SAVED_AT;
    for (rule->count = 0; rule->count < count - ends_as_value; rule->count++)
        step->operations[rule->first + rule->count] = compact(&ops[rule->count]);
    return true;
}

bool cfi_find_step(const struct cfi *cfi, uint64_t address, struct cfi_step *step)
{
    Dwarf_Frame *frame = NULL;
    Dwarf_Op room[3];
    Dwarf_Op *ops = NULL;
    size_t count = 0;

    if (!cfi->frames || dwarf_cfi_addrframe(cfi->frames, address, &frame) != 0)
        return false;
    bool is_whole = dwarf_frame_info(frame, NULL, NULL, &step->is_signal_frame) >= 0 &&
                    dwarf_frame_cfa(frame, &ops, &count) == 0 && count &&
                    add_rule(step, 0, ops, count);
    for (size_t i = 0; is_whole && i < ARCH_UNWOUND_COUNT; i++)
        is_whole = dwarf_frame_register(frame, unwound[i], room, &ops, &count) == 0 &&
                   add_rule(step, 1 + i, ops, count);
    free(frame);
    return is_whole;
}

struct cfi_state cfi_state_of(const struct raw_native *native)
{
    static const uint8_t saved_as[ARCH_DWARF_REGISTERS] = ARCH_DWARF_WORDS;
    struct cfi_state state = {.ip = native->registers[ARCH_IP_WORD], .native = native};

    for (size_t i = 0; i < ARCH_DWARF_REGISTERS; i++)
        state.registers[i] = native->registers[saved_as[i]];
    return state;
}

static bool load(const struct raw_native *native, uint64_t address, uint64_t *value)
{
    const uint64_t offset = address - native->stack_start;

    if (offset >= native->stack_size || native->stack_size - offset < sizeof(*value))
        return false;
    memcpy(value, native->stack + offset, sizeof(*value));
    return true;
}

static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
    if (code == DW_OP_plus)
        *left += right;
    else if (code == DW_OP_and)
        *left &= right;
    else if (code == DW_OP_shl)
        *left <<= right % 64;
    else if (code == DW_OP_ge)
        *left = (int64_t)*left >= (int64_t)right;
    else
        return false;
    return true;
}

// libdw gives expressions but does not evaluate them. These are the operations that compilers emit.
static bool evaluate(const struct cfi_step *step, size_t index, const struct cfi_state *state,
                     uint64_t frame_address, uint64_t *result)
{
    const struct cfi_rule *rule = &step->rules[index];
    uint64_t stack[STACK_DEPTH + 1] = {0};
    size_t top = 0;

    for (size_t i = 0; i < rule->count; i++) {
        const struct cfi_operation *op = &step->operations[rule->first + i];

        if (top == STACK_DEPTH || op->number >= ARCH_DWARF_REGISTERS)
            return false;
        if (op->code == DW_OP_bregx)
            stack[++top] = state->registers[op->number] + (uint64_t)op->operand;
        else if (op->code == DW_OP_consts || op->code == DW_OP_call_frame_cfa)
            stack[++top] = op->code == DW_OP_consts ? (uint64_t)op->operand : frame_address;
        else if (op->code == DW_OP_plus_uconst)
            stack[top] += (uint64_t)op->operand;
        else if (op->code == DW_OP_deref
                     ? !load(state->native, stack[top], &stack[top])
                     : top < 2 || !combine(op->code, &stack[top - 1], stack[top]))
            return false;
        else
            top -= op->code != DW_OP_deref;
    }
    *result = stack[top];
    return top > 0 && (rule->kind == CFI_VALUE || load(state->native, stack[top], result));
}

// The last of the unwound registers is the return address. In an epilogue the others are already
// restored, while their rules still point below the stack.
bool cfi_take_step(const struct cfi_step *step, struct cfi_state *state)
{
    uint64_t frame_address = 0;
    uint64_t values[ARCH_UNWOUND_COUNT];
    const size_t last = ARCH_UNWOUND_COUNT - 1;

    if (!evaluate(step, 0, state, 0, &frame_address))
        return false;
    for (size_t i = 0; i < ARCH_UNWOUND_COUNT; i++) {
        if (step->rules[1 + i].count && evaluate(step, 1 + i, state, frame_address, &values[i]))
            continue;
        if (i == last && step->rules[1 + i].count)
            return false;
        values[i] = i == last && step->rules[1 + i].kind == CFI_UNDEFINED
                        ? 0
                        : state->registers[unwound[i]];
    }

    const uint64_t ip = values[last] & ARCH_ADDRESS_MASK;
    const uint64_t sp = state->registers[ARCH_DWARF_SP];
    if (!step->is_signal_frame && ip &&
        (frame_address < sp || (frame_address == sp && ip == state->ip)))
        return false;
    for (size_t i = 0; i < ARCH_UNWOUND_COUNT; i++)
        state->registers[unwound[i]] = values[i];
    state->registers[ARCH_DWARF_SP] = frame_address;
    state->ip = ip;
    return true;
}
