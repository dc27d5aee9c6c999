#include "arch/arm64/known_registers.h"

#define INSTRUCTIONS_MAX 65536
#define PASSES_MAX 64

uint64_t known_address(const struct known_registers *known, const struct instruction *instruction)
{
    uint8_t base = instruction->base;

    if (instruction->operation == OP_ADDRESS || (is_transfer(instruction) && base == NO_REGISTER))
        return instruction->value;
    if ((instruction->operation == OP_ADD ||
         (is_transfer(instruction) && !instruction->is_indexed)) &&
        base < REGISTER_SP && known->addresses >> base & 1)
        return known->values[base] + instruction->value;
    return 0;
}

void known_registers_run(struct known_registers *known, const struct instruction *instruction)
{
    enum operation operation = instruction->operation;
    bool calls = operation == OP_CALL || operation == OP_REGISTER_CALL;
    uint32_t kept = calls ? ARCH_CALLEE_SAVED : ~written_registers(instruction);
    bool is_address = operation == OP_ADDRESS || operation == OP_PAGE;
    bool is_constant = is_address || operation == OP_SET;
    uint64_t value = instruction->value, old;

    if (operation == OP_ADD && known_constant(known, instruction->base, &old)) {
        is_constant = true;
        is_address = known_address(known, instruction);
        value += old;
    } else if (operation == OP_INSERT && known_constant(known, instruction->to, &old)) {
        is_constant = true;
        value = (old & ~(0xffffULL << instruction->shift)) | value << instruction->shift;
    }
    known->constants &= kept;
    known->addresses &= kept;
    if (is_constant && instruction->to < REGISTER_SP) {
        known->constants |= 1U << instruction->to;
        known->addresses |= (uint32_t)is_address << instruction->to;
        known->values[instruction->to] = value;
    }
}

/* Keeps what holds on both ways. Returns whether `to` has changed. */
static bool join(struct known_registers *to, const struct known_registers *from)
{
    uint32_t before = to->constants;

    if (!to->is_reached) {
        *to = *from;
        return from->is_reached;
    }
    if (!from->is_reached)
        return false;
    to->constants &= from->constants;
    for (int number = 0; number < REGISTER_SP; number++)
        to->constants &= ~((uint32_t)(to->values[number] != from->values[number]) << number);
    to->addresses &= from->addresses & to->constants;
    return to->constants != before;
}

static bool goes_on(const struct instruction *instruction)
{
    enum operation operation = instruction->operation;

    return operation != OP_JUMP && operation != OP_REGISTER_JUMP && operation != OP_RETURN &&
           operation != OP_TRAP;
}

struct known_registers *known_registers_find(const struct machine_code *function)
{
    size_t count = function->size / INSTRUCTION_SIZE;

    if (count > INSTRUCTIONS_MAX)
        return NULL;

    AUTO_FREE struct known_registers *before = must_have(calloc(count + 1, sizeof(*before)));
    struct known_registers at_switch = {};

    before[0].is_reached = true;
    for (int pass = 0; pass < PASSES_MAX; pass++) {
        bool changed = false;

        EACH_INSTRUCTION (instruction, function) {
            size_t index = (instruction.address - function->address) / INSTRUCTION_SIZE;
            size_t target = (branch_target(&instruction) - function->address) / INSTRUCTION_SIZE;
            struct known_registers after = before[index];

            known_registers_run(&after, &instruction);
            if (instruction.operation == OP_REGISTER_JUMP)
                changed |= join(&at_switch, &after);
            /* What follows the end of a way may be a case of a switch. */
            changed |= join(&before[index + 1], goes_on(&instruction) ? &after : &at_switch);
            if (target < count && instruction.operation != OP_CALL)
                changed |= join(&before[target], &after);
        }
        if (!changed)
            return TAKE(before);
    }
    return NULL;
}
