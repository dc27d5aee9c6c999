/* machine.h for arm64. */
#include "runtimes/mono/machine.h"

#define WORD sizeof(uint64_t)

/* ldr x0, [x2, w0, uxtw #3]; ldr w2, [x0], #4 */
const char mono_unwind_cache_lookup[] = "\x40\x58\x60\xf8\x02\x44\x40\xb8";

const bool mono_has_arch_eh_info = false;

/* A call leaves the stack alone. */
const struct mono_frame_rules mono_entry_rules = {REGISTER_SP, 0};

bool mono_apply_rules(struct unwinding *unwinding, const struct mono_frame_rules *rules)
{
    struct machine_frame caller = unwinding->frame;
    uint64_t *registers = caller.registers;
    uint64_t top = registers[rules->base] + rules->distance;

    if (!registers[rules->base] || top < registers[REGISTER_SP])
        return false;
    for (int i = 0; i < REGISTER_SP; i++)
        if (rules->slots[i] &&
            !stack_read(&unwinding->stack, top - rules->slots[i] * WORD, &registers[i]))
            registers[i] = 0;
    registers[REGISTER_SP] = top;
    frame_return_to(&caller, &unwinding->stack, registers[REGISTER_RETURN]);
    if (!unwinding->is_code(unwinding, frame_address(&caller)))
        return false;
    unwinding->frame = caller;
    return true;
}
