/*
 * PHP on arm64. The interpreter jumps to JIT code as to one of its own handlers. That code takes a
 * little more stack, and leaves the frame pointer alone. So that leads into execute_ex(), and call
 * frame information does the rest.
 */
#include "arch/arm64/decoder.h"
#include "runtimes/php/php.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define PROTECTION_ARGUMENT 2
#define REGISTER_OPLINE 28
#define ROOM_MAX 1024 /* below the interpreter's frame; an exit saves all registers there */

int php_find_protection(const struct machine_code *function)
{
    EACH_INSTRUCTION (instruction, function) {
        if (instruction.operation == OP_SET && instruction.to == PROTECTION_ARGUMENT)
            return (int)instruction.value;
        if (instruction.operation == OP_CALL)
            break;
    }
    return -ENOENT;
}

bool php_read_frame(const struct machine_code *interpreter, struct php_frame *ret)
{
    uint8_t handler = NO_REGISTER;

    *ret = (struct php_frame){};
    EACH_INSTRUCTION (instruction, interpreter) {
        if (instruction.operation == OP_REGISTER_JUMP && instruction.base == handler) {
            ret->dispatch = instruction.address;
            return ret->has_frame_pointer;
        }
        /* An opline begins with its handler. */
        if (instruction.operation == OP_LOAD && instruction.base == REGISTER_OPLINE &&
            !instruction.value) {
            handler = instruction.to;
        } else if (instruction.operation == OP_ADD && instruction.to == REGISTER_FP &&
                   instruction.base == REGISTER_SP) {
            ret->has_frame_pointer = true;
            ret->depth = instruction.value + WORD;
        } else if (instruction.operation == OP_JUMP || instruction.operation >= OP_REGISTER_JUMP ||
                   (ret->has_frame_pointer && written_registers(&instruction) >> REGISTER_SP & 1)) {
            break;
        }
    }
    return false;
}

static bool enter_interpreter(struct unwinding *unwinding, const struct php_frame *frame)
{
    uint64_t *registers = unwinding->frame.registers;
    uint64_t slot = registers[REGISTER_FP] + WORD, sp = slot - frame->depth, caller;

    if (sp - registers[REGISTER_SP] > ROOM_MAX ||
        !stack_read_return(&unwinding->stack, slot, &caller) ||
        !unwinding->is_code(unwinding, caller - 1) ||
        !unwinding_is_after_native_call(unwinding, caller))
        return false;
    registers[REGISTER_SP] = sp;
    registers[REGISTER_RETURN] = 0;
    registers[REGISTER_PC] = frame->dispatch + 1; /* as a return address is, past the place */
    unwinding->frame.interrupted = false;
    return true;
}

/* Whether the link register is from a call into this code. It may be left over from an old one. */
static bool may_be_called(const struct unwinding *unwinding, const struct range *range)
{
    uint64_t call = unwinding->frame.registers[REGISTER_RETURN] - INSTRUCTION_SIZE;
    struct machine_code code = unwinding->code(unwinding, call);
    struct instruction instruction;

    return decode_at(&code, call, &instruction) && instruction.operation == OP_CALL &&
           branch_target(&instruction) - range->start < range->size;
}

bool php_unwind(struct unwinding *unwinding, const struct range *range)
{
    struct php_frame frame;

    if (!symbol_detail_read(range->symbol, DETAIL_FRAME, &frame, sizeof(frame)))
        return false;
    if (range->symbol->class->kind != KIND_STUB)
        return enter_interpreter(unwinding, &frame);

    /* Some stubs are called and return. The others are jumped to, and jump on. */
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_FIRST_EXIT);

    if (rule && rule->exit == EXIT_RETURN)
        return unwinding_follow_rule(unwinding, rule);
    return rule && !may_be_called(unwinding, range) && enter_interpreter(unwinding, &frame);
}
