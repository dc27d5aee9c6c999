/*
 * Unwinds Mono's frames. Compiled methods keep a frame pointer only where they need one. Mono
 * describes each frame in a few of DWARF's call frame instructions, which libdw cannot take without
 * a whole ELF file.
 */
#include <dwarf.h>

#include "runtimes/mono/machine.h"
#include "runtimes/mono/mono.h"
#include "symbols/symbol_detail.h"

#define OPERAND_MASK 0x3f
#define EPILOGUE_FOLLOWS DW_CFA_low_user /* at a place that the instructions do not give */

static uint32_t take_number(struct cursor *program, size_t size)
{
    const void *bytes = cursor_take(program, size);
    uint32_t number = 0;

    if (bytes)
        memcpy(&number, bytes, size);
    return number;
}

/* Runs the program up to an offset into the code. */
static bool find_rules(struct cursor program, uint64_t offset, struct mono_frame_rules *rules)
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
    struct mono_frame_rules rules = mono_entry_rules;

    /* Its rules leave out epilogues, and most trampolines have none. */
    if ((unwinding->frame.interrupted || !program.left) && unwinding_follow_return(unwinding))
        return true;
    if (!program.left)
        return unwinding_follow_entry(unwinding) || unwinding_follow_tail_call(unwinding);
    return find_rules(program, frame_address(&unwinding->frame) - range->start, &rules) &&
           rules.base < ARCH_REGISTERS && mono_apply_rules(unwinding, &rules);
}

/* Each frame of the interpreter's native function runs one method: finds out which. */
bool mono_read_native_frame(struct unwinding *unwinding, const struct build *build,
                            uint64_t address, const struct machine_frame *frame)
{
    const struct mono_layout *layout = mono_layout_of(build);
    const uint64_t *caller = unwinding->frame.registers;
    uint64_t key = frame->registers[layout->loop_register];

    if (address - layout->loop_start >= layout->loop_size)
        return true;
    /*
     * A caller makes the InterpFrame among its own variables. In a prologue or an epilogue the
     * register still has the caller's value, which would show the caller twice.
     */
    if (layout->frames_on_stack &&
        (key == caller[layout->loop_register] || key < caller[REGISTER_SP] ||
         !stack_read(&unwinding->stack, MONO_FIELD(key, InterpFrame, imethod), &key)))
        return true;
    unwinding->method_key = key;
    /*
     * If the callers' frames are on the heap, cut the stack, since going on would omit them
     * unmarked.
     */
    return layout->frames_on_stack;
}
