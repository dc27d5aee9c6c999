/*
 * Unwinds HotSpot's frames on x86-64. Compiled code uses rbp as any other register, but has frames
 * of a fixed size with the caller's rbp on top. The interpreter and most stubs keep a frame
 * pointer.
 */
#include "base/text.h"
#include "runtimes/hotspot/hotspot.h"

#define WORD sizeof(uint64_t)
#define ALIGNMENT 16 /* of the stack pointer in the body of a compiled method */
#define PUSHES_MAX 4 /* that compiled code makes outside its frame, on a slow path */

/* Below an interpreted frame's rbp. The names are those of frame_x86.hpp. */
#define SENDER_SP_OFFSET (1 * WORD)
#define LAST_SP_OFFSET (2 * WORD)
#define METHOD_OFFSET (3 * WORD)

/* Where the interpreter holds these two while it builds or takes down a frame. */
#define REGISTER_RETURN_ADDRESS 0 /* rax */
#define REGISTER_SENDER_SP 13     /* r13 */

static bool is_interpreter(const struct range *range)
{
    return range->symbol->class->kind == KIND_STUB &&
           text_equal(range->symbol->name, "Interpreter");
}

/* Java code is only ever called from the code cache. */
static bool return_to_java(struct unwinding *unwinding, uint64_t slot, bool saved_fp)
{
    uint64_t address;

    return stack_read(&unwinding->stack, slot, &address) &&
           unwinding->find(unwinding, address - 1) && unwinding_return(unwinding, slot, saved_fp);
}

/* For compiled methods, and the stubs that declare a frame size. */
static bool leave_sized(struct unwinding *unwinding, const struct range *range)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP];
    uint64_t slot = sp + range->symbol->frame_size - WORD;
    enum frame_stage stage = unwinding_stage(unwinding, range);

    if (unwinding->frame.interrupted && sp % ALIGNMENT && return_to_java(unwinding, sp, false))
        return true;
    if (stage == STAGE_POINTER_PUSHED)
        return return_to_java(unwinding, sp + WORD, true);
    for (size_t pushes = sp % ALIGNMENT / WORD; pushes <= PUSHES_MAX; pushes += ALIGNMENT / WORD)
        if (return_to_java(unwinding, slot + pushes * WORD, stage != STAGE_POINTER_UNSAVED))
            return true;
    return false;
}

/* For the other stubs, which have no frame or keep a frame pointer. */
static bool leave_unsized(struct unwinding *unwinding)
{
    const uint64_t *registers = unwinding->frame.registers;
    uint64_t sp = registers[REGISTER_SP];

    if (unwinding->frame.interrupted && registers[REGISTER_FP] != sp &&
        return_to_java(unwinding, sp, false))
        return true;
    return unwinding_follow_frame_pointer(unwinding);
}

/* Steps out of a frame that the interpreter is building or taking down: rbp is the caller's. */
static bool leave_transition(struct unwinding *unwinding, const struct range *interpreter)
{
    uint64_t *registers = unwinding->frame.registers, pc = registers[REGISTER_RETURN_ADDRESS];
    const struct range *caller = unwinding->find(unwinding, pc - 1);

    if (!caller && stack_read(&unwinding->stack, registers[REGISTER_SP], &pc))
        caller = unwinding->find(unwinding, pc - 1);
    if (!caller ||
        (caller != interpreter &&
         registers[REGISTER_SENDER_SP] - registers[REGISTER_SP] > unwinding->stack.bytes.left))
        return false;
    registers[REGISTER_PC] = pc;
    registers[REGISTER_SP] =
        caller == interpreter ? registers[REGISTER_SP] : registers[REGISTER_SENDER_SP];
    unwinding->frame.interrupted = false;
    return true;
}

static bool leave_interpreted(struct unwinding *unwinding, const struct range *interpreter)
{
    uint64_t fp = unwinding->frame.registers[REGISTER_FP], method = 0, last_sp = 0, sender_sp;
    const struct stack_copy *stack = &unwinding->stack;

    stack_read(stack, fp - METHOD_OFFSET, &method);
    stack_read(stack, fp - LAST_SP_OFFSET, &last_sp);

    const struct range *named = unwinding->find(unwinding, method);

    if (named && named->symbol->class->kind != KIND_INTERPRETED)
        named = NULL;
    if (unwinding->frame.interrupted && (last_sp || !named) &&
        leave_transition(unwinding, interpreter))
        return true;
    if (unwinding->frame.interrupted && last_sp)
        return false;
    if (named)
        unwinding->method_key = method;
    if (!stack_read(stack, fp - SENDER_SP_OFFSET, &sender_sp) || sender_sp <= fp ||
        !return_to_java(unwinding, fp + WORD, true))
        return false;
    /* A compiled caller's stack was extended for the arguments and locals. */
    unwinding->frame.registers[REGISTER_SP] = sender_sp;
    return true;
}

bool hotspot_unwind(struct unwinding *unwinding, const struct range *range)
{
    if (is_interpreter(range))
        return leave_interpreted(unwinding, range);
    return range->symbol->frame_size > WORD ? leave_sized(unwinding, range)
                                            : leave_unsized(unwinding);
}
