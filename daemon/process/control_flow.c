#include "process/control_flow.h"

#include <string.h>

#include <capstone/capstone.h>

#include "bpf/arch.h"

#define MAX_INSTRUCTION_SIZE 15
#define MAX_DISTANCE         100 // instructions along one path
#define MAX_VISITS           1000
#define MAX_SIDE_PATH        8

enum step_kind {
    STEP_PLAIN, // direct calls too, which mostly come back
    STEP_JUMP,
    STEP_BRANCH,
    STEP_INDIRECT_CALL,
    STEP_RETURN,
    STEP_DEAD_END,
};

struct step {
    struct elf_range range;
    uint32_t distance;
    enum step_kind kind;
    uint64_t target; // of a jump or a branch
};

// The last operand, if it is a constant; else 0.
static uint64_t target_of(const cs_insn *instruction)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    const cs_arm64 *arm = &instruction->detail->arm64;

    if (ARCH_IS_X86)
        return x86->op_count && x86->operands[0].type == X86_OP_IMM ? x86->operands[0].imm : 0;
    return arm->op_count && arm->operands[arm->op_count - 1].type == ARM64_OP_IMM
               ? arm->operands[arm->op_count - 1].imm
               : 0;
}

static enum step_kind kind_of(csh decoder, const cs_insn *instruction)
{
    const unsigned id = instruction->id;

    if (ARCH_IS_X86 ? id == X86_INS_CALL : id == ARM64_INS_BL || id == ARM64_INS_BLR)
        return target_of(instruction) ? STEP_PLAIN : STEP_INDIRECT_CALL;
    if (ARCH_IS_X86 ? id == X86_INS_RET : id == ARM64_INS_RET)
        return STEP_RETURN;
    if (ARCH_IS_X86 ? id == X86_INS_UD2 || id == X86_INS_INT3 : id == ARM64_INS_BRK)
        return STEP_DEAD_END;
    if (!cs_insn_group(decoder, instruction, CS_GRP_JUMP))
        return STEP_PLAIN;
    if (!target_of(instruction))
        return STEP_DEAD_END;
    return (ARCH_IS_X86 ? id == X86_INS_JMP : strcmp(instruction->mnemonic, "b") == 0)
               ? STEP_JUMP
               : STEP_BRANCH;
}

static void decode(csh decoder, const struct elf_file *file, struct step *step)
{
    uint8_t code[MAX_INSTRUCTION_SIZE];
    cs_insn *instruction = NULL;

    step->kind = STEP_DEAD_END;
    if (!elf_file_read(file, step->range.start, code, sizeof(code)) ||
        cs_disasm(decoder, code, sizeof(code), step->range.start, 1, &instruction) != 1)
        return;
    step->range.size = instruction->size;
    step->kind = kind_of(decoder, instruction);
    step->target = target_of(instruction);
    cs_free(instruction, 1);
}

static void plan_visit(GArray *steps, uint64_t address, uint32_t distance)
{
    for (guint i = 0; i < steps->len; i++) {
        if (g_array_index(steps, struct step, i).range.start == address)
            return;
    }
    if (distance <= MAX_DISTANCE && steps->len < MAX_VISITS)
        g_array_append_vals(steps, &(struct step){.range.start = address, .distance = distance}, 1);
}

// An array of struct step, nearest first.
static GArray *explore(const struct elf_file *file, uint64_t from)
{
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(struct step));
    csh decoder;

    if (cs_open(ARCH_IS_X86 ? CS_ARCH_X86 : CS_ARCH_ARM64, ARCH_IS_X86 ? CS_MODE_64 : CS_MODE_ARM,
                &decoder) != CS_ERR_OK)
        return steps;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    plan_visit(steps, from, 0);
    for (guint i = 0; i < steps->len; i++) {
        decode(decoder, file, &g_array_index(steps, struct step, i));

        const struct step step = g_array_index(steps, struct step, i);
        if (step.kind == STEP_PLAIN || step.kind == STEP_BRANCH)
            plan_visit(steps, step.range.start + step.range.size, step.distance + 1);
        if (step.kind == STEP_JUMP || step.kind == STEP_BRANCH)
            plan_visit(steps, step.target, step.distance + 1);
    }
    cs_close(&decoder);
    return steps;
}

// A compiler may have made a copy of the call for each way to it. One that is much further off was
// reached through a call that never comes back.
GArray *control_flow_indirect_calls(const struct elf_file *file, uint64_t from)
{
    g_autoptr(GArray) steps = explore(file, from);
    GArray *calls = g_array_new(FALSE, FALSE, sizeof(struct elf_range));
    uint32_t limit = MAX_DISTANCE;

    for (guint i = 0; i < steps->len; i++) {
        const struct step *step = &g_array_index(steps, struct step, i);

        if (step->distance > limit || (step->kind == STEP_RETURN && calls->len == 0))
            break;
        if (step->kind != STEP_INDIRECT_CALL)
            continue;
        limit = MIN(limit, step->distance * 3 / 2);
        g_array_append_val(calls, step->range);
    }
    return calls;
}

bool control_flow_reaches(const struct elf_file *file, uint64_t from, uint64_t to)
{
    g_autoptr(GArray) steps = explore(file, from);

    for (guint i = 0; i < steps->len; i++) {
        if (g_array_index(steps, struct step, i).range.start == to)
            return true;
    }
    return false;
}

// A side path that does not end in a jump runs straight on into the main one.
uint64_t control_flow_rejoin(const struct elf_file *file, uint64_t from)
{
    g_autoptr(GArray) steps = explore(file, from);

    for (guint i = 0; i < MIN(steps->len, MAX_SIDE_PATH); i++) {
        const struct step *step = &g_array_index(steps, struct step, i);

        if (step->kind == STEP_JUMP)
            return step->target;
        if (step->kind != STEP_PLAIN)
            break;
    }
    return steps->len > 1 ? g_array_index(steps, struct step, 1).range.start : 0;
}
