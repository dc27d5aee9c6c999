/* frame_state.h for arm64. */
#include "arch/frame_state.h"

#include "arch/arm64/decoder.h"

#define WORD 8

static struct origin get(const struct frame_state *state, uint8_t number)
{
    return number < REGISTER_PC ? state->registers[number] : LOST_ORIGIN;
}

static void put(struct frame_state *state, uint8_t number, struct origin value)
{
    if (number < REGISTER_PC)
        state_set(state, number, value);
}

static void transfer(struct frame_state *state, const struct instruction *instruction)
{
    const uint8_t moved[] = {instruction->to, instruction->second};
    struct origin base = get(state, instruction->base);
    bool is_word = instruction->size == WORD && !instruction->is_vector;
    bool is_in_frame = instruction->base == REGISTER_SP || instruction->base == REGISTER_FP;

    for (size_t i = 0; i < ARRAY_SIZE(moved) && moved[i] != NO_REGISTER; i++) {
        struct origin address =
            instruction->is_indexed
                ? LOST_ORIGIN
                : origin_plus(base, instruction->value + (int64_t)i * instruction->size);
        bool saves = instruction->advance || moved[i] == REGISTER_FP || moved[i] == REGISTER_RETURN;

        if (instruction->is_vector)
            continue;
        if (instruction->operation == OP_LOAD)
            put(state, moved[i], is_word ? state_load(state, address) : LOST_ORIGIN);
        else if (is_word && is_in_frame)
            state_store(state, address, get(state, moved[i]),
                        saves ? FRAME_STORES_MAX : FRAME_SPILLS_MAX);
    }
    if (instruction->advance)
        put(state, instruction->base, origin_plus(base, instruction->advance));
}

/* V8 begins a pool of constants with a load into the zero register. */
static bool begins_data(const struct instruction *instruction)
{
    return instruction->operation == OP_LOAD && instruction->base == NO_REGISTER &&
           instruction->to == ZERO_REGISTER;
}

struct flow arch_run_instruction(const struct machine_code *code, struct frame_state *state)
{
    struct instruction instruction;

    if (!decode_at(code, state->address, &instruction) || begins_data(&instruction))
        return (struct flow){FLOW_DEAD_END};

    struct origin base = get(state, instruction.base), step = get(state, instruction.second);

    state->address += INSTRUCTION_SIZE;
    switch (instruction.operation) {
    case OP_TRAP:
        return (struct flow){FLOW_DEAD_END};
    case OP_JUMP:
    case OP_BRANCH:
        return (struct flow){instruction.operation == OP_JUMP ? FLOW_JUMP : FLOW_BRANCH,
                             instruction.value};
    case OP_REGISTER_JUMP:
        /* There is no jump through memory but by a register, which has then lost its origin. */
        return (struct flow){base.base >= ARCH_REGISTERS ? FLOW_MEMORY_JUMP : FLOW_REGISTER_JUMP,
                             .destination = base};
    case OP_RETURN:
        state->registers[REGISTER_RETURN] = base;
        return (struct flow){FLOW_RETURN};
    case OP_CALL:
    case OP_REGISTER_CALL:
        state_call(state);
        break;
    case OP_ADD:
        put(state, instruction.to, origin_plus(base, instruction.value));
        break;
    case OP_SET:
        put(state, instruction.to,
            origin_plus((struct origin){ORIGIN_CONSTANT}, instruction.value));
        break;
    case OP_ADD_REGISTER:
        put(state, instruction.to,
            step.base == ORIGIN_CONSTANT ? origin_plus(base, instruction.value * step.offsets[0])
                                         : LOST_ORIGIN);
        break;
    case OP_LOAD:
    case OP_STORE:
        transfer(state, &instruction);
        break;
    default:
        for (uint64_t left = written_registers(&instruction); left; left &= left - 1)
            put(state, __builtin_ctzll(left), LOST_ORIGIN);
    }
    return (struct flow){FLOW_ON};
}

struct origin arch_take_return_address(struct frame_state *state)
{
    return state->registers[REGISTER_RETURN];
}
