/*
 * One sample's stack while it is being unwound. This happens after the fact, in jitsym: there is
 * only the copy of the stack and what the journal says, and no target to read.
 */
#pragma once

#include "arch/machine_frame.h"
#include "symbols/table.h"

struct unwinding {
    struct stack_copy stack;
    struct machine_frame frame;
    /* Set it when stepping out of an interpreter's frame. See struct physical_frame. */
    uint64_t method_key;

    /* The range that held the address at the sample's instant, or NULL. */
    const struct range *(*find)(const struct unwinding *unwinding, uint64_t address);
    /* Its machine code, or NULL if no copy of it was kept. */
    const uint8_t *(*code)(const struct unwinding *unwinding, const struct range *range);
    /* Whether the address is in any code, native or not. */
    bool (*is_code)(const struct unwinding *unwinding, uint64_t address);
};

/*
 * These step to the caller if its address is in code, and otherwise change nothing. `slot` is where
 * the return address is. With `saved_fp`, the caller's frame pointer is just below it.
 */
bool unwinding_return(struct unwinding *unwinding, uint64_t slot, bool saved_fp);
bool unwinding_follow_frame_pointer(struct unwinding *unwinding);

/*
 * How much of its frame the current function has, if it was interrupted in a prologue or epilogue.
 */
enum frame_stage unwinding_stage(const struct unwinding *unwinding, const struct range *range);
/* For the code of a runtime that keeps a frame pointer. */
bool unwinding_step_plainly(struct unwinding *unwinding, const struct range *range);
