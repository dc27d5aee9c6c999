/* The part of arch.h that is about perf's samples. */
#include <asm/perf_regs.h>

#include "arch/arch.h"

void arch_take_registers(uint64_t mask, const uint64_t *sampled, uint64_t ret[ARCH_REGISTERS])
{
    static const uint8_t bits[ARCH_REGISTERS] = {
        PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
        PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
        PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
        PERF_REG_X86_R15, PERF_REG_X86_IP};

    for (int i = 0; i < ARCH_REGISTERS; i++)
        ret[i] =
            mask >> bits[i] & 1 ? sampled[__builtin_popcountll(mask & ((1ULL << bits[i]) - 1))] : 0;
}

uint64_t arch_strip_signature(uint64_t return_address, uint64_t stack)
{
    return return_address;
}

void arch_clear_link_register(uint64_t mask, uint64_t *sampled)
{
}
