/* frame_state.h for x86-64. */
#include "arch/frame_state.h"

#include "arch/x86_64/decoder.h"

#define WORD 8

static void push(struct frame_state *state, struct origin value)
{
    state_set(state, REGISTER_SP, origin_plus(state->registers[REGISTER_SP], -WORD));
    state_store(state, state->registers[REGISTER_SP], value, FRAME_STORES_MAX);
}

static struct origin pop(struct frame_state *state)
{
    struct origin value = state_load(state, state->registers[REGISTER_SP]);

    state_set(state, REGISTER_SP, origin_plus(state->registers[REGISTER_SP], WORD));
    return value;
}

static struct origin address_of(const struct frame_state *state, const ZydisDecodedOperand *operand)
{
    int base = register_number(operand->mem.base);

    if (base < 0 || operand->mem.index || operand->mem.segment == ZYDIS_REGISTER_FS ||
        operand->mem.segment == ZYDIS_REGISTER_GS)
        return LOST_ORIGIN;
    return origin_plus(state->registers[base], operand->mem.disp.value);
}

static struct origin read_operand(const struct frame_state *state,
                                  const ZydisDecodedOperand *operand)
{
    int number = register_number(operand_register(operand));

    if (operand->size != WORD * NBBY)
        return LOST_ORIGIN;
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return state_load(state, address_of(state, operand));
    return number < 0 ? LOST_ORIGIN : state->registers[number];
}

static void write_operand(struct frame_state *state, const ZydisDecodedOperand *operand,
                          struct origin value)
{
    int number = register_number(operand_register(operand));
    bool is_word = operand->size == WORD * NBBY;

    if (number >= 0)
        state_set(state, number, is_word ? value : LOST_ORIGIN);
    else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_word &&
             (operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RBP))
        state_store(state, address_of(state, operand), value, FRAME_SPILLS_MAX);
}

/* For any instruction but a jump or a return. */
static void execute(struct frame_state *state, const struct decoder *decoder)
{
    const ZydisDecodedOperand *to = decoder->operands, *from = to + 1;
    bool adds = decoder_is(decoder, ZYDIS_MNEMONIC_ADD);

    switch (decoder->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
        return push(state, read_operand(state, to));
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(state, LOST_ORIGIN);
    case ZYDIS_MNEMONIC_POP:
        return write_operand(state, to, pop(state));
    case ZYDIS_MNEMONIC_POPFQ:
        pop(state);
        return;
    case ZYDIS_MNEMONIC_LEAVE:
        state_set(state, REGISTER_SP, state->registers[REGISTER_FP]);
        return state_set(state, REGISTER_FP, pop(state));
    case ZYDIS_MNEMONIC_CALL:
        /* A call of the next instruction only pushes its address. */
        return decoder_branch_target(decoder) == decoder->next ? push(state, LOST_ORIGIN)
                                                               : state_call(state);
    case ZYDIS_MNEMONIC_MOV:
        return write_operand(state, to, read_operand(state, from));
    case ZYDIS_MNEMONIC_LEA:
        return write_operand(state, to, address_of(state, from));
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            break;
        return write_operand(
            state, to,
            origin_plus(read_operand(state, to), adds ? from->imm.value.s : -from->imm.value.s));
    default:
        break;
    }
    for (int i = 0; i < decoder->instruction.operand_count; i++)
        if (decoder->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            write_operand(state, &decoder->operands[i], LOST_ORIGIN);
}

/* Zeros are where code had yet to be written when it was copied. */
static bool is_dead_end(const struct decoder *decoder)
{
    const uint8_t *bytes = decoder->code->bytes + (decoder->address - decoder->code->address);

    return decoder_is(decoder, ZYDIS_MNEMONIC_INT3) || decoder_is(decoder, ZYDIS_MNEMONIC_HLT) ||
           decoder_is(decoder, ZYDIS_MNEMONIC_UD2) || (bytes[0] == 0 && bytes[1] == 0);
}

struct flow arch_run_instruction(const struct machine_code *code, struct frame_state *state)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    decoder.next = state->address;
    if (!decoder_next(&decoder) || is_dead_end(&decoder))
        return (struct flow){FLOW_DEAD_END};

    const ZydisDecodedOperand *operand = decoder.operands;
    uint64_t target = decoder_branch_target(&decoder);

    state->address = decoder.next;
    if (decoder_is(&decoder, ZYDIS_MNEMONIC_RET))
        return (struct flow){FLOW_RETURN, .popped = decoder.instruction.operand_count_visible
                                                        ? (int32_t)operand->imm.value.s
                                                        : 0};
    if (decoder_is(&decoder, ZYDIS_MNEMONIC_JMP) && operand_register(operand))
        return (struct flow){FLOW_REGISTER_JUMP, .destination = read_operand(state, operand)};
    if (decoder_is(&decoder, ZYDIS_MNEMONIC_JMP))
        return (struct flow){target ? FLOW_JUMP : FLOW_MEMORY_JUMP, target};
    if (decoder.instruction.meta.category == ZYDIS_CATEGORY_COND_BR)
        return (struct flow){FLOW_BRANCH, target};
    execute(state, &decoder);
    return (struct flow){FLOW_ON};
}

struct origin arch_take_return_address(struct frame_state *state)
{
    return pop(state);
}
