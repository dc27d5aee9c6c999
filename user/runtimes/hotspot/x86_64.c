/* machine.h for x86-64, from HotSpot's frame_x86.hpp and its templates. */
#include "runtimes/hotspot/machine.h"

#define WORD 8
#define ALIGNMENT 16 /* of the stack pointer in the body of a compiled method */
#define RBX 3
#define R13 13

const struct hotspot_machine hotspot_machine = {
    .bytecode_word = -8, .locals_word = -7, .method_register = RBX, .bytecode_register = R13};

enum hotspot_frame_state hotspot_frame_state(const struct unwinding *unwinding,
                                             const struct range *range,
                                             const struct frame_rule *to_jump)
{
    if (!origin_is_word_at(&to_jump->registers[REGISTER_PC], REGISTER_SP, 0))
        return FRAME_AS_RULE_SAYS;
    return unwinding->frame.registers[REGISTER_SP] % ALIGNMENT == WORD ? FRAME_NONE : FRAME_WHOLE;
}

uint64_t hotspot_sender_sp(const struct unwinding *unwinding, const struct frame_rule *to_jump)
{
    return unwinding_value(unwinding, &to_jump->registers[R13]);
}

uint64_t hotspot_sp_at_return(const struct unwinding *unwinding, const struct frame_rule *to_exit)
{
    return unwinding_value(unwinding, &to_exit->registers[REGISTER_SP]);
}

uint64_t hotspot_unsaved_sender_sp(const struct unwinding *unwinding)
{
    return 0; /* it is pushed right after the frame pointer */
}
