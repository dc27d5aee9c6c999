/*
 * Compiled methods keep a frame pointer only where they need one. Mono describes each frame in a
 * few of DWARF's call frame instructions, which libdw cannot take without a whole ELF file.
 */
#include <dwarf.h>

#include "runtimes/mono/mono.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define OPERAND_MASK 0x3f
#define EPILOGUE_FOLLOWS DW_CFA_low_user /* at a place that the instructions do not give */

struct rules {
    uint64_t base, distance;        /* the caller's stack pointer: a register, and an offset */
    uint64_t slots[ARCH_REGISTERS]; /* in words below that; 0 if a register is not saved */
};

static uint32_t take_number(struct cursor *program, size_t size)
{
    const void *bytes = cursor_take(program, size);
    uint32_t number = 0;

    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

/* Runs the program up to an offset into the code. */
static bool find_rules(struct cursor program, uint64_t offset, struct rules *rules)
{
    for (uint64_t location = 0; program.left && !program.failed && location <= offset;) {
        uint32_t op = take_number(&program, 1), operand = op & OPERAND_MASK;

        switch (op & ~OPERAND_MASK ?: op) {
        case DW_CFA_advance_loc:
            location += operand;
            break;
        case DW_CFA_advance_loc1:
        case DW_CFA_advance_loc2:
        case DW_CFA_advance_loc4:
            location += take_number(&program, 1U << (op - DW_CFA_advance_loc1));
            break;
        case DW_CFA_def_cfa:
            rules->base = cursor_varint(&program);
            rules->distance = cursor_varint(&program);
            break;
        case DW_CFA_def_cfa_register:
            rules->base = cursor_varint(&program);
            break;
        case DW_CFA_def_cfa_offset:
            rules->distance = cursor_varint(&program);
            break;
        case DW_CFA_same_value:
        case DW_CFA_offset:
            operand = op == DW_CFA_same_value ? cursor_varint(&program) : operand;
            if (operand >= ARCH_REGISTERS)
                return false;
            rules->slots[operand] = op == DW_CFA_same_value ? 0 : cursor_varint(&program);
            break;
        default:
            return op == EPILOGUE_FOLLOWS;
        }
    }
    return !program.failed;
}

bool mono_unwind(struct unwinding *unwinding, const struct range *range)
{
    struct cursor program = symbol_detail_find(range->symbol, DETAIL_FRAME);
    bool is_method = range->symbol->class->kind == KIND_FUNCTION;
    uint64_t *registers = unwinding->frame.registers;
    struct rules rules = {REGISTER_SP, WORD};

    /* An epilogue's rules differ from the body's only at its `ret`. */
    if (is_method && unwinding_stage(unwinding, range) == STAGE_ABSENT)
        return unwinding_return(unwinding, registers[REGISTER_SP], false);
    if ((is_method && !program.left) ||
        !find_rules(program, frame_address(&unwinding->frame) - range->start, &rules) ||
        rules.base >= ARCH_REGISTERS)
        return false;

    uint64_t top = registers[rules.base] + rules.distance;

    if (!unwinding_return(unwinding, top - WORD, false))
        return false;
    for (int i = 0; i < REGISTER_PC; i++)
        if (rules.slots[i] && i != REGISTER_SP)
            stack_read(&unwinding->stack, top - rules.slots[i] * WORD, &registers[i]);
    return true;
}
