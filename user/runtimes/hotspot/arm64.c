/* machine.h for arm64, from HotSpot's frame_aarch64.hpp and its templates. */
#include "arch/arm64/decoder.h"
#include "runtimes/hotspot/machine.h"

#define WORD 8
#define ALIGNMENT 16
#define FIXED_FRAME_SIZE 80     /* of the interpreter, below the frame pointer */
#define SAVED_WITHIN 16         /* instructions */
#define ARGUMENTS_SIZE_MAX 4096 /* a method has at most 255 */

const struct hotspot_machine hotspot_machine = {
    .bytecode_word = -9, .locals_word = -8, .method_register = 12, .bytecode_register = 22};

/* The stack pointer is aligned with a frame and without, so the link register has to tell. */
enum hotspot_frame_state hotspot_frame_state(const struct unwinding *unwinding,
                                             const struct range *range,
                                             const struct frame_rule *to_jump)
{
    const uint64_t *registers = unwinding->frame.registers;
    uint64_t link = stack_plain_address(&unwinding->stack, registers[REGISTER_RETURN]), saved;

    if (to_jump->registers[REGISTER_PC].loads)
        return FRAME_AS_RULE_SAYS;
    /* Either it has made a call, or it has saved the register and made none yet. */
    if (link - range->start < range->size ||
        (stack_read_return(&unwinding->stack,
                           registers[REGISTER_SP] + range->symbol->frame_size - WORD, &saved) &&
         saved == link))
        return FRAME_WHOLE;
    return FRAME_IN_DOUBT;
}

static uint64_t if_near(const struct unwinding *unwinding, const struct origin *origin)
{
    uint64_t value = unwinding_value(unwinding, origin);

    return value - unwinding->frame.registers[REGISTER_SP] <= ARGUMENTS_SIZE_MAX &&
                   value % ALIGNMENT == 0
               ? value
               : 0;
}

/* It is in x13 up to JDK 19, and from then on in x19. */
uint64_t hotspot_sender_sp(const struct unwinding *unwinding, const struct frame_rule *to_jump)
{
    uint64_t older = if_near(unwinding, &to_jump->registers[13]);
    uint64_t newer = if_near(unwinding, &to_jump->registers[19]);

    return older && newer && older != newer ? 0 : older ?: newer;
}

/* It keeps a stack pointer of its own in x20, and rounds that down for the real one. */
uint64_t hotspot_sp_at_return(const struct unwinding *unwinding, const struct frame_rule *to_exit)
{
    return unwinding_value(unwinding, &to_exit->registers[REGISTER_SP])
               ?: unwinding_value(unwinding, &to_exit->registers[20]) & -ALIGNMENT;
}

/*
 * It is saved through the stack pointer, soon after the frame pointer is set, and a rule reads it
 * through the frame pointer.
 */
uint64_t hotspot_unsaved_sender_sp(const struct unwinding *unwinding)
{
    const uint64_t *registers = unwinding->frame.registers;
    struct machine_code code = unwinding->code(unwinding, registers[REGISTER_PC]);
    struct instruction next;

    for (int i = 0;
         i < SAVED_WITHIN && registers[REGISTER_FP] - registers[REGISTER_SP] == FIXED_FRAME_SIZE &&
         decode_at(&code, registers[REGISTER_PC] + (uint64_t)i * INSTRUCTION_SIZE, &next);
         i++)
        if (next.operation == OP_STORE && next.base == REGISTER_SP &&
            next.value == FIXED_FRAME_SIZE - 2 * WORD && next.second < REGISTER_SP)
            return registers[next.second];
    return 0;
}
