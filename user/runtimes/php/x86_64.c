/*
 * PHP on x86-64. The interpreter jumps to JIT code as to one of its own handlers, and that code
 * works in room that the interpreter's frame has for it. So a step leads into execute_ex(), at the
 * same stack pointer, and call frame information does the rest.
 */
#include "arch/x86_64/decoder.h"
#include "runtimes/php/php.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)

int php_find_protection(const struct machine_code *function)
{
    struct decoder decoder;

    for (decoder_init(&decoder, function);
         decoder_next(&decoder) && !decoder_is(&decoder, ZYDIS_MNEMONIC_CALL);) {
        const ZydisDecodedOperand *to = decoder.operands, *from = to + 1;

        if (decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) &&
            operand_register(to) == ZYDIS_REGISTER_EDX &&
            from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return (int)from->imm.value.s;
    }
    return -ENOENT;
}

/* The current opline is in r15, and begins with its handler. */
static bool is_dispatch(const struct decoder *decoder)
{
    const ZydisDecodedOperand *to = decoder->operands;

    return decoder_is(decoder, ZYDIS_MNEMONIC_JMP) && to->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           to->mem.base == ZYDIS_REGISTER_R15 && to->mem.disp.value == 0;
}

bool php_read_frame(const struct machine_code *interpreter, struct php_frame *ret)
{
    struct decoder decoder;

    *ret = (struct php_frame){};
    for (decoder_init(&decoder, interpreter); decoder_next(&decoder);) {
        const ZydisDecodedOperand *to = decoder.operands, *from = to + 1;
        ZydisInstructionCategory category = decoder.instruction.meta.category;

        if (is_dispatch(&decoder)) {
            ret->dispatch = decoder.address;
            return true;
        }
        if (category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET ||
            category == ZYDIS_CATEGORY_POP)
            return false;
        if (category == ZYDIS_CATEGORY_PUSH) {
            ret->depth += WORD;
        } else if (operand_register(to) == ZYDIS_REGISTER_RSP) {
            if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
                !(decoder_is(&decoder, ZYDIS_MNEMONIC_SUB) ||
                  decoder_is(&decoder, ZYDIS_MNEMONIC_ADD)))
                return false;
            ret->depth +=
                decoder_is(&decoder, ZYDIS_MNEMONIC_SUB) ? from->imm.value.s : -from->imm.value.s;
        } else if (decoder_is(&decoder, ZYDIS_MNEMONIC_MOV) &&
                   operand_register(to) == ZYDIS_REGISTER_RBP) {
            ret->has_frame_pointer = operand_register(from) == ZYDIS_REGISTER_RSP;
        }
    }
    return false;
}

/* If `sp` is the interpreter's. It is not between a push and its pop, as while a trace exits. */
static bool enter_interpreter(struct unwinding *unwinding, const struct php_frame *frame,
                              uint64_t sp)
{
    uint64_t *registers = unwinding->frame.registers;
    uint64_t slot = sp + frame->depth, caller;

    if (!sp || (frame->has_frame_pointer && registers[REGISTER_FP] != slot - WORD) ||
        !stack_read(&unwinding->stack, slot, &caller) ||
        !unwinding->is_code(unwinding, caller - 1) ||
        !unwinding_is_after_native_call(unwinding, caller))
        return false;
    registers[REGISTER_SP] = sp;
    registers[REGISTER_PC] = frame->dispatch + 1; /* as a return address is, past the place */
    unwinding->frame.interrupted = false;
    return true;
}

bool php_unwind(struct unwinding *unwinding, const struct range *range)
{
    struct php_frame frame;

    if (!symbol_detail_read(range->symbol, DETAIL_FRAME, &frame, sizeof(frame)))
        return false;
    if (range->symbol->class->kind != KIND_STUB)
        return enter_interpreter(unwinding, &frame, unwinding->frame.registers[REGISTER_SP]);

    /* Some stubs are called and return. The others have given back their room when they jump on. */
    const struct frame_rule *rule = unwinding_rule(unwinding, PATH_TO_FIRST_EXIT);

    if (rule && rule->exit == EXIT_RETURN)
        return unwinding_follow_rule(unwinding, rule);

    uint64_t sp = rule ? unwinding_value(unwinding, &rule->registers[REGISTER_SP]) : 0;

    return sp && enter_interpreter(unwinding, &frame, sp - WORD);
}
