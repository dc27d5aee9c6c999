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

/* Takes the methods that the sampler has found for a native frame. False if some are missing. */
static bool take_heap_frames(struct unwinding *unwinding, const struct machine_frame *native)
{
    uint64_t stack_pointer = native->registers[REGISTER_SP];
    struct cursor rest = unwinding->frozen;
    struct mono_heap_frame frame;

    for (const void *bytes; (bytes = cursor_take(&rest, sizeof(frame)));) {
        memcpy(&frame, bytes, sizeof(frame));
        if (frame.stack_pointer > stack_pointer)
            break;
        unwinding->frozen = rest;
        if (frame.stack_pointer < stack_pointer)
            continue;
        if (!frame.bytecode)
            return true;
        if (unwinding->method_key)
            VECTOR_PUSH(
                &unwinding->frozen_callers,
                (struct physical_frame){frame_address(native), .method_key = frame.bytecode});
        else
            unwinding->method_key = frame.bytecode;
    }
    return false;
}

/* Finds out which methods a frame of the interpreter's native function runs. */
bool mono_read_native_frame(struct unwinding *unwinding, const struct build *build,
                            uint64_t address, const struct machine_frame *frame)
{
    const struct mono_layout *layout = mono_layout_of(build);
    const uint64_t *caller = unwinding->frame.registers;
    uint64_t key = frame->registers[layout->loop_register];

    if (address - layout->loop_start >= layout->loop_size)
        return true;
    if (!layout->frames_on_stack) {
        /* In the prologue and the epilogue it runs no method. */
        if (address < layout->guide.body_start ||
            caller[REGISTER_SP] - frame->registers[REGISTER_SP] < layout->guide.locals_size ||
            take_heap_frames(unwinding, frame))
            return true;
        /* The stack is cut, since going on would omit callers unmarked. */
        unwinding->method_key = unwinding->method_key ?: key;
        return false;
    }
    /*
     * A caller makes the InterpFrame among its own variables. In a prologue or an epilogue the
     * register still has the caller's value, which would show the caller twice.
     */
    if (key != caller[layout->loop_register] && key >= caller[REGISTER_SP])
        stack_read(&unwinding->stack, MONO_FIELD(key, InterpFrame, imethod),
                   &unwinding->method_key);
    return true;
}
