/*
 * One sample's stack while it is being unwound. This happens after the fact, in jitsym: there is
 * only the copy of the stack and what the journal says, and no target to read.
 */
#pragma once

#include "arch/frame_rule.h"
#include "symbols/frame.h"

/* Set the functions, and leave the rest zero. It serves one sample after another. */
struct unwinding {
    /* The range that held the address at the sample's instant, or NULL. */
    const struct range *(*find)(const struct unwinding *unwinding, uint64_t address);
    /*
     * The function around an address, native or not, with a size of 0 if there is no copy of it.
     * Its bytes stay in place for as long as the unwinding is used.
     */
    struct machine_code (*code)(const struct unwinding *unwinding, uint64_t address);
    /* Whether the address is in any code. */
    bool (*is_code)(const struct unwinding *unwinding, uint64_t address);

    struct stack_copy stack;
    struct machine_frame frame;
    struct cursor frozen; /* what the sampler has copied of frames on a heap (sample_copy.h) */
    const struct range *callee; /* the code that the last step left; NULL if that was native */

    /* A step sets these, to say more of the frame that it has left. */
    uint64_t method_key, bytecode;      /* see struct physical_frame */
    bool skipped;                       /* frames may be missing between it and the next */
    physical_frame_list frozen_callers; /* those that lie between, innermost first */

    struct cached_rule *rules;
};

void unwinding_free(struct unwinding *unwinding);

/* What the frame's instructions tell, or NULL. It lasts until the next call. */
const struct frame_rule *unwinding_rule(struct unwinding *unwinding, enum frame_path path);

static inline uint64_t unwinding_value(const struct unwinding *unwinding,
                                       const struct origin *origin)
{
    return origin_value(origin, &unwinding->frame, &unwinding->stack);
}

static inline uint64_t unwinding_return_address(const struct unwinding *unwinding,
                                                const struct frame_rule *rule)
{
    return stack_plain_address(&unwinding->stack,
                               unwinding_value(unwinding, &rule->registers[REGISTER_PC]));
}

/* Whether it is in native code, and follows a call as far as a copy of that code shows. */
bool unwinding_is_after_native_call(const struct unwinding *unwinding, uint64_t address);

/* Each of these steps to the caller, or fails and changes nothing. A caller has to be in code. */

/*
 * `slot` is where the return address is. With `saved_fp`, the caller's frame pointer is below it.
 */
bool unwinding_return(struct unwinding *unwinding, uint64_t slot, bool saved_fp);
/* The same, for code that only native code calls. It checks that, against a slot that is wrong. */
bool unwinding_return_after_call(struct unwinding *unwinding, uint64_t slot);
/* For code that has no frame, and has left the return address where the call put it. */
bool unwinding_return_at_once(struct unwinding *unwinding);
/* By a rule, taking its exit for a return or a tail call. */
bool unwinding_follow_rule(struct unwinding *unwinding, const struct frame_rule *rule);
/* By the instructions from the frame's to a return. This is the surest way. */
bool unwinding_follow_return(struct unwinding *unwinding);
/* By those from its function's start, for a frame that leads to no return. */
bool unwinding_follow_entry(struct unwinding *unwinding);
/* By those up to a jump out of its function. */
bool unwinding_follow_tail_call(struct unwinding *unwinding);
/*
 * By the frame pointer. Unless the code is known to keep one, `skipped` is set if the step passes
 * over anything that could be a return address.
 */
bool unwinding_follow_frame_pointer(struct unwinding *unwinding, bool is_kept);
/* By the first of those four that works. */
bool unwinding_step_plainly(struct unwinding *unwinding, bool keeps_frame_pointer);
