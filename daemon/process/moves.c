#include "process/moves.h"

#include <capstone/capstone.h>

#define ARM64_WIDTH 4
#define BIT(number) (1ULL << (number))

struct decoding {
    csh decoder;
    const cs_insn *instruction;
    uint64_t zeros; // a bit for each register that holds 0
    uint8_t tested; // the register that the last instruction compared with 0
    struct move move;
};

static uint8_t x86_word(unsigned name)
{
    // clang-format off
    static const x86_reg names[][5] = {
        {X86_REG_R15, X86_REG_R15D, X86_REG_R15W, X86_REG_R15B},
        {X86_REG_R14, X86_REG_R14D, X86_REG_R14W, X86_REG_R14B},
        {X86_REG_R13, X86_REG_R13D, X86_REG_R13W, X86_REG_R13B},
        {X86_REG_R12, X86_REG_R12D, X86_REG_R12W, X86_REG_R12B},
        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        {X86_REG_R11, X86_REG_R11D, X86_REG_R11W, X86_REG_R11B},
        {X86_REG_R10, X86_REG_R10D, X86_REG_R10W, X86_REG_R10B},
        {X86_REG_R9, X86_REG_R9D, X86_REG_R9W, X86_REG_R9B},
        {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B},
        {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
    };
    // clang-format on

    for (size_t word = 0; name != X86_REG_INVALID && word < G_N_ELEMENTS(names); word++) {
        for (size_t i = 0; i < G_N_ELEMENTS(names[0]); i++) {
            if (names[word][i] == name)
                return (uint8_t)word;
        }
    }
    return MOVE_NO_REGISTER;
}

static uint8_t arm64_word(unsigned name)
{
    if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28)
        return (uint8_t)(name - ARM64_REG_X0);
    if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30)
        return (uint8_t)(name - ARM64_REG_W0);
    return name == ARM64_REG_X29 ? 29 : name == ARM64_REG_X30 ? 30 : MOVE_NO_REGISTER;
}

static void access_memory(struct move *move, enum move_kind kind, uint8_t base, uint8_t size,
                          int32_t offset)
{
    if (base != MOVE_NO_REGISTER)
        *move = (struct move){.address = move->address,
                              .changed = move->changed,
                              .kind = kind,
                              .base = base,
                              .size = size,
                              .offset = offset};
}

static void x86_access(struct move *move, enum move_kind kind, const cs_x86_op *operand)
{
    if (operand->mem.index == X86_REG_INVALID && operand->mem.segment == X86_REG_INVALID)
        access_memory(move, kind, x86_word(operand->mem.base), operand->size,
                      (int32_t)operand->mem.disp);
}

static void note_changes(struct decoding *decoding, uint8_t (*word_of)(unsigned name))
{
    cs_regs read;
    cs_regs written;
    uint8_t read_count;
    uint8_t count = 0;

    if (cs_regs_access(decoding->decoder, decoding->instruction, read, &read_count, written,
                       &count) != CS_ERR_OK)
        decoding->move.changed = UINT64_MAX;
    for (uint8_t i = 0; i < count; i++)
        decoding->move.changed |= BIT(word_of(written[i]));
    decoding->zeros &= ~decoding->move.changed;
}

static void read_x86(struct decoding *decoding)
{
    const unsigned id = decoding->instruction->id;
    const cs_x86 *x86 = &decoding->instruction->detail->x86;
    const cs_x86_op *to = &x86->operands[0];
    const cs_x86_op *from = &x86->operands[1];

    note_changes(decoding, x86_word);
    if (id == X86_INS_UD2 || id == X86_INS_INT3)
        decoding->move.kind = MOVE_TRANSFER;
    if (x86->op_count != 2)
        return;

    const bool is_from_register = from->type == X86_OP_REG;
    const bool is_from_zero = is_from_register ? decoding->zeros & BIT(x86_word(from->reg))
                                               : from->type == X86_OP_IMM && from->imm == 0;
    const bool gives_zero = id == X86_INS_XOR
                                ? is_from_register && to->type == X86_OP_REG && to->reg == from->reg
                                : is_from_zero && (id == X86_INS_MOV || id == X86_INS_AND);

    if (id == X86_INS_TEST && is_from_register && to->type == X86_OP_REG && to->reg == from->reg &&
        to->size == sizeof(uint64_t))
        decoding->tested = x86_word(to->reg);
    if (from->type == X86_OP_MEM && id != X86_INS_LEA)
        x86_access(&decoding->move, MOVE_LOAD, from);
    else if (to->type == X86_OP_MEM && (gives_zero || id == X86_INS_MOV))
        x86_access(&decoding->move, gives_zero ? MOVE_STORE_ZERO : MOVE_STORE, to);
    // Writing a narrower part leaves the rest of a register as it was.
    else if (to->type == X86_OP_REG && gives_zero && to->size >= sizeof(uint32_t))
        decoding->zeros |= BIT(x86_word(to->reg)) & ~BIT(MOVE_NO_REGISTER);
}

static void read_x86_transfer(struct decoding *decoding, uint8_t tested)
{
    const unsigned id = decoding->instruction->id;
    const cs_x86 *x86 = &decoding->instruction->detail->x86;
    struct move *move = &decoding->move;

    if (x86->op_count == 1 && x86->operands[0].type == X86_OP_IMM)
        move->target = (uint64_t)x86->operands[0].imm;
    move->base = tested;
    if (id == X86_INS_JMP || id == X86_INS_RET)
        move->jump = JUMP_ALWAYS;
    else if (tested != MOVE_NO_REGISTER && (id == X86_INS_JE || id == X86_INS_JNE))
        move->jump = id == X86_INS_JE ? JUMP_IF_ZERO : JUMP_UNLESS_ZERO;
}

// 0 unless it is one of the plain loads and stores of a general or a floating-point register.
static uint8_t arm64_access_size(unsigned id, unsigned name)
{
    const bool is_word =
        (name >= ARM64_REG_D0 && name <= ARM64_REG_D31) || name == ARM64_REG_XZR ||
        (arm64_word(name) != MOVE_NO_REGISTER && (name < ARM64_REG_W0 || name > ARM64_REG_W30));

    if (id == ARM64_INS_STRH)
        return sizeof(uint16_t);
    if (id == ARM64_INS_LDP)
        return is_word ? 2 * sizeof(uint64_t) : 0;
    return (id == ARM64_INS_LDR || id == ARM64_INS_STR) && is_word ? sizeof(uint64_t) : 0;
}

static void read_arm64(struct decoding *decoding)
{
    const unsigned id = decoding->instruction->id;
    const cs_arm64 *arm = &decoding->instruction->detail->arm64;

    note_changes(decoding, arm64_word);
    if (id == ARM64_INS_BL || id == ARM64_INS_BLR || id == ARM64_INS_RET || id == ARM64_INS_BRK)
        decoding->move.kind = MOVE_TRANSFER;
    if (arm->op_count < 2 || arm->writeback)
        return;

    const cs_arm64_op *place = &arm->operands[arm->op_count - 1];
    if (place->type != ARM64_OP_MEM || place->mem.index != ARM64_REG_INVALID)
        return;
    const unsigned name = arm->operands[0].reg;
    const uint8_t size = arm64_access_size(id, name);
    const enum move_kind kind = id == ARM64_INS_LDR || id == ARM64_INS_LDP       ? MOVE_LOAD
                                : name == ARM64_REG_XZR || name == ARM64_REG_WZR ? MOVE_STORE_ZERO
                                                                                 : MOVE_STORE;
    if (size)
        access_memory(&decoding->move, kind, arm64_word(place->mem.base), size, place->mem.disp);
}

static bool is_transfer(csh decoder, const cs_insn *instruction)
{
    return cs_insn_group(decoder, instruction, CS_GRP_JUMP) ||
           cs_insn_group(decoder, instruction, CS_GRP_CALL) ||
           cs_insn_group(decoder, instruction, CS_GRP_RET);
}

GArray *moves_decode(const struct machine_code *code)
{
    GArray *moves = g_array_new(FALSE, FALSE, sizeof(struct move));
    const bool is_x86 = code->set == INSTRUCTIONS_X86_64;
    struct machine_code rest = *code;
    struct decoding decoding = {.tested = MOVE_NO_REGISTER};

    if (cs_open(is_x86 ? CS_ARCH_X86 : CS_ARCH_ARM64, is_x86 ? CS_MODE_64 : CS_MODE_ARM,
                &decoding.decoder) != CS_ERR_OK)
        return moves;
    cs_option(decoding.decoder, CS_OPT_DETAIL, CS_OPT_ON);
    cs_insn *instruction = cs_malloc(decoding.decoder);
    decoding.instruction = instruction;
    while (instruction) {
        const uint8_t tested = decoding.tested;

        decoding.tested = MOVE_NO_REGISTER;
        decoding.move = (struct move){.address = rest.address, .kind = MOVE_TRANSFER};
        if (cs_disasm_iter(decoding.decoder, &rest.bytes, &rest.size, &rest.address, instruction)) {
            if (!is_transfer(decoding.decoder, instruction)) {
                decoding.move.kind = MOVE_OTHER;
                (is_x86 ? read_x86 : read_arm64)(&decoding);
            } else if (is_x86) {
                read_x86_transfer(&decoding, tested);
            }
        } else if (!is_x86 && rest.size >= ARM64_WIDTH) {
            // One that Capstone does not know may do anything, but all are of one size.
            rest.bytes += ARM64_WIDTH;
            rest.size -= ARM64_WIDTH;
            rest.address += ARM64_WIDTH;
        } else {
            cs_free(instruction, 1);
            break;
        }
        if (decoding.move.kind == MOVE_TRANSFER)
            decoding.zeros = 0;
        g_array_append_val(moves, decoding.move);
    }
    cs_close(&decoding.decoder);
    return moves;
}
