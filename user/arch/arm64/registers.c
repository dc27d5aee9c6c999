/* The part of arch.h that is about perf's samples. */
#include "arch/arch.h"

#define ADDRESS_BITS_MIN 39
#define ADDRESS_BITS_USUAL 48 /* a process gets wider addresses only by asking for them */

/* perf numbers them as DWARF does. */
void arch_take_registers(uint64_t mask, const uint64_t *sampled, uint64_t ret[ARCH_REGISTERS])
{
    for (int i = 0; i < ARCH_REGISTERS; i++)
        ret[i] = mask >> i & 1 ? *sampled++ : 0;
}

/*
 * Pointer authentication signs an address in the bits that the kernel does not use. A recording
 * does not say which those are, but stacks lie at the top of the address space.
 */
uint64_t arch_strip_signature(uint64_t return_address, uint64_t stack)
{
    int bits = stack ? 64 - __builtin_clzll(stack) : 0;

    if (bits < ADDRESS_BITS_MIN || bits > ADDRESS_BITS_USUAL)
        bits = ADDRESS_BITS_USUAL;
    return return_address & ((1ULL << bits) - 1);
}

void arch_clear_link_register(uint64_t mask, uint64_t *sampled)
{
    if (mask >> REGISTER_RETURN & 1)
        sampled[__builtin_popcountll(mask & ((1ULL << REGISTER_RETURN) - 1))] = 0;
}
