/* The part of arch.h that is about stacks. */
#include <asm/perf_regs.h>

#include "arch/arch.h"

#define PUSH_RBP "\x55"
#define POP_RBP "\x5d"
#define RET "\xc3"
#define RET_AND_POP "\xc2"
#define MOV_RBP_RSP "\x48\x89\xe5"
#define MOV_RBP_RSP_REVERSED "\x48\x8b\xec"
#define SUB_RSP_SHORT "\x48\x83\xec"
#define SUB_RSP_LONG "\x48\x81\xec"
#define SUB_RSP_LONG_SIZE 7
#define STORE_RBP_NEAR "\x48\x89\x6c\x24"
#define STORE_RBP_FAR "\x48\x89\xac\x24"

static bool begins(const uint8_t *code, size_t size, size_t offset, const char *bytes)
{
    return offset < size && size - offset >= strlen(bytes) &&
           memcmp(code + offset, bytes, strlen(bytes)) == 0;
}

enum frame_stage arch_frame_stage(const uint8_t *code, size_t size, size_t offset)
{
#define AT(distance, bytes) begins(code, size, offset + (distance), bytes)
    if (offset == 0 || AT(0, PUSH_RBP) || AT(0, RET) || AT(0, RET_AND_POP))
        return STAGE_ABSENT;
    if (AT(0, POP_RBP) || (AT(-1, PUSH_RBP) && (AT(0, MOV_RBP_RSP) || AT(0, MOV_RBP_RSP_REVERSED) ||
                                                AT(0, SUB_RSP_SHORT) || AT(0, SUB_RSP_LONG))))
        return STAGE_POINTER_PUSHED;
    if (AT(-SUB_RSP_LONG_SIZE, SUB_RSP_LONG) && (AT(0, STORE_RBP_NEAR) || AT(0, STORE_RBP_FAR)))
        return STAGE_POINTER_UNSAVED;
    return STAGE_BUILT;
#undef AT
}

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
