/* One frame of a sampled stack, and the copy of the stack that it was found in. */
#pragma once

#include "arch/arch.h"
#include "base/buffer.h"

struct machine_frame {
    uint64_t registers[ARCH_REGISTERS]; /* by DWARF number; 0 if lost */
    bool interrupted; /* the pc is the next instruction's, and not a return address */
};

struct stack_copy {
    uint64_t start;
    struct cursor bytes;
    /*
     * A word that the sampled code was about to store, for a frame that it builds for its caller.
     */
    uint64_t pending_address, pending_word;
};

static inline bool stack_read(const struct stack_copy *stack, uint64_t address, uint64_t *ret)
{
    if (address && address == stack->pending_address) {
        *ret = stack->pending_word;
        return true;
    }
    if (stack->bytes.left < sizeof(*ret) ||
        address - stack->start > stack->bytes.left - sizeof(*ret))
        return false;
    memcpy(ret, stack->bytes.data + (address - stack->start), sizeof(*ret));
    return true;
}

/* A return address as it was stored, less any signature that the processor has put in it. */
static inline uint64_t stack_plain_address(const struct stack_copy *stack, uint64_t word)
{
    return arch_strip_signature(word, stack->start);
}

/* Reads a word that may be a return address. */
static inline bool stack_read_return(const struct stack_copy *stack, uint64_t slot, uint64_t *ret)
{
    if (!stack_read(stack, slot, ret))
        return false;
    *ret = stack_plain_address(stack, *ret);
    return true;
}

/* Makes the frame that of a caller, at a return address as it was stored. */
static inline void frame_return_to(struct machine_frame *frame, const struct stack_copy *stack,
                                   uint64_t word)
{
    /* A call has overwritten the register, if there is one, that had the caller's own. */
    frame->registers[REGISTER_RETURN] = 0;
    frame->registers[REGISTER_PC] = stack_plain_address(stack, word);
    frame->interrupted = false;
}

/* An address within the instruction that the frame is at. */
static inline uint64_t frame_address(const struct machine_frame *frame)
{
    return frame->registers[REGISTER_PC] - !frame->interrupted;
}
