/*
 * Decoding A64, for the files of this folder. They need only what an instruction does to addresses
 * and to control, and that follows from its class of encoding. So an instruction of a newer
 * extension is decoded too, which the disassemblers of the distributions would reject.
 */
#pragma once

#include "arch/arch.h"

#define INSTRUCTION_SIZE 4
#define ZERO_REGISTER ARCH_REGISTERS /* number 31 means this or the stack pointer */
#define NO_REGISTER (ARCH_REGISTERS + 1)

enum operation {
    OP_NONE,         /* it changes no general register, except those in `clobbered` */
    OP_TRAP,         /* or no instruction */
    OP_ADD,          /* to = base + value. A move is one of these. */
    OP_ADD_REGISTER, /* to = base + value * second */
    OP_SET,          /* to = value */
    OP_INSERT,       /* 16 bits of `to`, from bit `shift`, become `value` */
    OP_ADDRESS,      /* to = value, which is an address near the instruction's */
    OP_PAGE,         /* the same, for a page of 4 KiB */
    OP_LOAD,
    OP_STORE,
    OP_JUMP,   /* to `value` */
    OP_BRANCH, /* there, or on */
    OP_CALL,
    OP_REGISTER_JUMP, /* to `base` */
    OP_REGISTER_CALL,
    OP_RETURN,
};

struct instruction {
    uint64_t address;
    uint32_t word;
    enum operation operation;
    int64_t value;
    uint8_t to, base, shift;
    uint64_t clobbered; /* a bit for each register that gets a value which is not followed */

    /* A load or a store moves `to` and `second` from or to base + value; with no base, `value`. */
    uint8_t second;
    uint8_t size; /* in bytes, of each */
    bool is_vector, is_indexed;
    int32_t advance; /* is added to `base` afterwards */
};

/* False outside the code. */
bool decode_at(const struct machine_code *code, uint64_t address, struct instruction *ret);

#define EACH_INSTRUCTION(instruction, code)                                     \
    for (struct instruction instruction = {(code)->address - INSTRUCTION_SIZE}; \
         decode_at(code, (instruction).address + INSTRUCTION_SIZE, &(instruction));)

/* Where a relative call or jump goes; otherwise 0. */
static inline uint64_t branch_target(const struct instruction *instruction)
{
    return instruction->operation >= OP_JUMP && instruction->operation <= OP_CALL
               ? (uint64_t)instruction->value
               : 0;
}

static inline bool is_transfer(const struct instruction *instruction)
{
    return instruction->operation == OP_LOAD || instruction->operation == OP_STORE;
}

/* A bit for each general register that it changes. Not for calls. */
uint64_t written_registers(const struct instruction *instruction);
