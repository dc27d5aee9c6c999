#include "runtimes/unwinding.h"

#define WORD sizeof(uint64_t)

bool unwinding_return(struct unwinding *unwinding, uint64_t slot, bool saved_fp)
{
    struct machine_frame caller = unwinding->frame;
    uint64_t *registers = caller.registers;

    if (slot < registers[REGISTER_SP] || slot % WORD ||
        !stack_read(&unwinding->stack, slot, &registers[REGISTER_PC]) ||
        (saved_fp && !stack_read(&unwinding->stack, slot - WORD, &registers[REGISTER_FP])))
        return false;
    registers[REGISTER_SP] = slot + WORD;
    caller.interrupted = false;
    if (!unwinding->is_code(unwinding, frame_address(&caller)))
        return false;
    unwinding->frame = caller;
    return true;
}

bool unwinding_follow_frame_pointer(struct unwinding *unwinding)
{
    return unwinding_return(unwinding, unwinding->frame.registers[REGISTER_FP] + WORD, true);
}

enum frame_stage unwinding_stage(const struct unwinding *unwinding, const struct range *range)
{
    if (!unwinding->frame.interrupted)
        return STAGE_BUILT;

    size_t offset = frame_address(&unwinding->frame) - range->start;
    const uint8_t *code = unwinding->code(unwinding, range);

    return code ? arch_frame_stage(code, range->size, offset) : STAGE_BUILT;
}

bool unwinding_step_plainly(struct unwinding *unwinding, const struct range *range)
{
    uint64_t sp = unwinding->frame.registers[REGISTER_SP];

    switch (unwinding_stage(unwinding, range)) {
    case STAGE_ABSENT:
        return unwinding_return(unwinding, sp, false);
    case STAGE_POINTER_PUSHED:
        return unwinding_return(unwinding, sp + WORD, true);
    default:
        return unwinding_follow_frame_pointer(unwinding);
    }
}
