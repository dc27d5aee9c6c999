/* machine.h for x86-64. */
#include "runtimes/mono/machine.h"

#define WORD sizeof(uint64_t)

/* mov (%rax,%rdi,8),%rax; mov (%rax),%edx; add $4,%rax */
const char mono_unwind_cache_lookup[] = "\x48\x8b\x04\xf8\x8b\x10\x48\x83\xc0\x04";

const bool mono_has_arch_eh_info = true;

/* A call has pushed the return address, and nothing else. */
const struct mono_frame_rules mono_entry_rules = {REGISTER_SP, WORD};

bool mono_apply_rules(struct unwinding *unwinding, const struct mono_frame_rules *rules)
{
    uint64_t *registers = unwinding->frame.registers;
    uint64_t top = registers[rules->base] + rules->distance;

    if (!unwinding_return(unwinding, top - WORD, false))
        return false;
    for (int i = 0; i < REGISTER_PC; i++)
        if (rules->slots[i] && i != REGISTER_SP)
            stack_read(&unwinding->stack, top - rules->slots[i] * WORD, &registers[i]);
    return true;
}
