/*
 * How to get from a frame to its caller's, as read from the frame's own instructions. Code that
 * returns has to put the stack back as it found it. So following the instructions from any place to
 * the return, and noting only where each value comes from, tells where the caller's are now.
 */
#pragma once

#include "arch/machine_frame.h"

#define ORIGIN_LOADS_MAX 2
#define ORIGIN_LOST UINT8_MAX

/*
 * A value in terms of the frame: a register plus an offset, and then `loads` times the word at that
 * address plus the next offset.
 */
struct origin {
    uint8_t base; /* from ARCH_REGISTERS on, a value that is not known */
    uint8_t loads;
    int32_t offsets[1 + ORIGIN_LOADS_MAX];
};

/* Where the instructions are followed to. */
enum frame_path {
    PATH_TO_RETURN,     /* or if none can be reached, to a jump that may leave the code */
    PATH_TO_FIRST_EXIT, /* to a return or a computed jump, whichever comes first */
    PATH_FROM_ENTRY, /* the other way, for code that never returns: from its start to the frame */
};

enum frame_exit {
    EXIT_RETURN,        /* also the outcome of PATH_FROM_ENTRY */
    EXIT_JUMP,          /* out of the code, or through memory; as a tail call, if it is one */
    EXIT_REGISTER_JUMP, /* likewise, to `target` */
};

#define FRAME_WORDS_BELOW 3
#define FRAME_WORDS_ABOVE 2

struct frame_rule {
    enum frame_exit exit;
    struct origin registers[ARCH_REGISTERS]; /* once the return address is off the stack */
    struct origin target;
    bool passes_call; /* whether there is a call on the way */
    /* At the exit, the words around the frame pointer, which the path may have stored itself. */
    struct origin frame_words[FRAME_WORDS_BELOW + FRAME_WORDS_ABOVE];
};

/* `entry` is where the code's calls go, and matters only for PATH_FROM_ENTRY. */
bool frame_rule_find(const struct machine_code *code, uint64_t entry, uint64_t address,
                     enum frame_path path, struct frame_rule *ret);
/* That of any function's first instruction, and of code that only jumps on. */
struct frame_rule frame_rule_at_entry(void);

/* 0 if it is lost, or lies outside the copy of the stack. */
static inline uint64_t origin_value(const struct origin *origin, const struct machine_frame *frame,
                                    const struct stack_copy *stack)
{
    uint64_t value = origin->base < ARCH_REGISTERS ? frame->registers[origin->base] : 0;

    for (int i = 0; value && i < origin->loads; i++)
        if (!stack_read(stack, value + origin->offsets[i], &value))
            return 0;
    return value ? value + origin->offsets[origin->loads] : 0;
}

/* Whether it is the word at this distance from a register. */
static inline bool origin_is_word_at(const struct origin *origin, int base, int32_t offset)
{
    return origin->base == base && origin->loads == 1 && origin->offsets[0] == offset &&
           origin->offsets[1] == 0;
}
