/*
 * What an architecture needs to give frame_rule.c, which searches the ways through a function: how
 * one instruction changes a state that holds origins in place of values.
 */
#pragma once

#include "arch/frame_rule.h"

#define FRAME_STORES_MAX 64
#define FRAME_SPILLS_MAX 32 /* which leaves room for pushes, as those save registers */
#define ORIGIN_CONSTANT (ORIGIN_LOST - 1) /* a base that is zero */
#define LOST_ORIGIN ((struct origin){ORIGIN_LOST})

struct frame_store {
    struct origin address, value;
};

/* One way through the code, as far as it has been followed. */
struct frame_state {
    uint64_t address;
    struct origin registers[REGISTER_PC];
    uint8_t unknowns; /* bases that have been made up, for an aligned or computed stack pointer */
    uint8_t store_count;
    bool has_called;
    struct frame_store stores[FRAME_STORES_MAX];
};

/* Where control goes from an instruction. */
struct flow {
    enum {
        FLOW_ON,
        FLOW_DEAD_END, /* a trap, or no instruction */
        FLOW_BRANCH,   /* to `target`, or on */
        FLOW_JUMP,     /* to `target` */
        FLOW_MEMORY_JUMP,
        FLOW_REGISTER_JUMP, /* to `destination` */
        FLOW_RETURN,
    } kind;
    uint64_t target;
    struct origin destination;
    int32_t popped; /* bytes that a return takes off the stack besides its address */
};

/* Each architecture has these two. */

/* Runs the instruction at state->address, which is within the code, and moves on to the next. */
struct flow arch_run_instruction(const struct machine_code *code, struct frame_state *state);
/* Takes the return address from where a call leaves it. */
struct origin arch_take_return_address(struct frame_state *state);

static inline bool origin_equal(const struct origin *a, const struct origin *b)
{
    return a->base == b->base && a->loads == b->loads &&
           memcmp(a->offsets, b->offsets, sizeof(a->offsets)) == 0;
}

static inline struct origin origin_plus(struct origin origin, int64_t offset)
{
    int32_t *last = &origin.offsets[origin.loads];

    return origin.base == ORIGIN_LOST || __builtin_add_overflow(*last, offset, last) ? LOST_ORIGIN
                                                                                     : origin;
}

static inline struct origin state_load(const struct frame_state *state, struct origin address)
{
    for (size_t i = 0; i < state->store_count; i++)
        if (origin_equal(&state->stores[i].address, &address))
            return state->stores[i].value;
    if (address.base >= ARCH_REGISTERS || address.loads == ORIGIN_LOADS_MAX)
        return LOST_ORIGIN;
    address.loads++;
    return address;
}

/* A new address is left out once the state holds `limit` of them. */
static inline void state_store(struct frame_state *state, struct origin address,
                               struct origin value, size_t limit)
{
    size_t i = 0;

    while (i < state->store_count && !origin_equal(&state->stores[i].address, &address))
        i++;
    if (address.base == ORIGIN_LOST || (i == state->store_count && i >= limit))
        return;
    state->stores[i] = (struct frame_store){address, value};
    state->store_count += i == state->store_count;
}

static inline void state_set(struct frame_state *state, int number, struct origin value)
{
    /* What is pushed from here on can still be found again. */
    if (number == REGISTER_SP && value.base == ORIGIN_LOST &&
        ARCH_REGISTERS + state->unknowns < ORIGIN_CONSTANT)
        value.base = ARCH_REGISTERS + state->unknowns++;
    state->registers[number] = value;
}

/* A callee is taken to return, with the stack as it was. */
static inline void state_call(struct frame_state *state)
{
    state->has_called = true;
    for (int number = 0; number < REGISTER_PC; number++)
        if (number != REGISTER_SP && !(ARCH_CALLEE_SAVED >> number & 1))
            state->registers[number] = LOST_ORIGIN;
}
