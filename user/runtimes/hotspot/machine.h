/*
 * What differs in HotSpot's frames from one processor to another. The file that is named for the
 * architecture implements it.
 */
#pragma once

#include "runtimes/unwinding.h"

/* Of the interpreter. */
struct hotspot_machine {
    int bytecode_word, locals_word; /* in its frame, counted from the frame pointer */
    int method_register;            /* at a method's entry, until that is in the frame */
    int bytecode_register;          /* once it has built its frame */
};

extern const struct hotspot_machine hotspot_machine;

enum hotspot_frame_state {
    FRAME_WHOLE,
    FRAME_NONE,         /* the return address is where a call puts it */
    FRAME_AS_RULE_SAYS, /* it is taken down on the way to the jump */
    FRAME_IN_DOUBT,
};

/* For a sample in compiled code that neither leads to a return nor is reached from the entry. */
enum hotspot_frame_state hotspot_frame_state(const struct unwinding *unwinding,
                                             const struct range *range,
                                             const struct frame_rule *to_jump);
/* The compiled caller's stack pointer, as an adapter hands it to the interpreter; or 0. */
uint64_t hotspot_sender_sp(const struct unwinding *unwinding, const struct frame_rule *to_jump);
/* The stack pointer with which the interpreter returns from a method, by that rule; or 0. */
uint64_t hotspot_sp_at_return(const struct unwinding *unwinding, const struct frame_rule *to_exit);
/*
 * The caller's stack pointer while the interpreter builds a frame, if no rule can see it being
 * saved; or 0.
 */
uint64_t hotspot_unsaved_sender_sp(const struct unwinding *unwinding);
