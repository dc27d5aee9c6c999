/*
 * Which registers hold constants, at each instruction of a function. An address is made in steps,
 * which may lie far apart: its page, then an anchor that many variables share, then an offset.
 */
#pragma once

#include "arch/arm64/decoder.h"

struct known_registers {
    uint32_t constants; /* a bit for each that has one */
    uint32_t addresses; /* those among them that were made from the instruction's own address */
    bool is_reached;
    uint64_t values[REGISTER_SP];
};

/* What is known before each instruction; NULL if there are too many. The caller frees it. */
struct known_registers *known_registers_find(const struct machine_code *function);
/* Makes it what is known after the instruction. */
void known_registers_run(struct known_registers *known, const struct instruction *instruction);

static inline bool known_constant(const struct known_registers *known, uint8_t number,
                                  uint64_t *ret)
{
    bool is_known = number < REGISTER_SP && known->constants >> number & 1;

    *ret = is_known ? known->values[number] : 0;
    return is_known || number == ZERO_REGISTER;
}

/* The address that the instruction makes, loads from or stores to; 0 unless that is fixed. */
uint64_t known_address(const struct known_registers *known, const struct instruction *instruction);
