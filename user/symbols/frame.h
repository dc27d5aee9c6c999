/* The frames of a call stack: as the machine has them, and as a person reads them. */
#pragma once

#include "symbols/table.h"

struct runtime;

/* A frame at this address, where nothing is ever mapped, marks where callers may be missing. */
#define GAP_ADDRESS 12288
#define GAP_NAME "[missing frames]"

/* No process has addresses with this bit. Each function on a heap is given a range among them. */
#define HEAP_FUNCTION_BIT (1ULL << 56)

/* What the unwinder finds on the stack: one for each call that the processor has made. */
struct physical_frame {
    uint64_t address; /* within the instruction that the frame is at */
    /* If the frame is an interpreter's: its runtime, and its key for the method that it runs. */
    const struct runtime *interpreter;
    uint64_t method_key;
    uint64_t bytecode;      /* the address of the one that it is at, or 0 */
    uint64_t stack_end;     /* its caller's stack pointer; 0 if that is not known */
    uint64_t frame_pointer; /* 0 if it has left its caller's in place */
};

typedef VECTOR(struct physical_frame) physical_frame_list;

/* A frame that the sampler has found by following an interpreter's pointers to its heap. */
struct interpreted_frame {
    uint64_t slot;    /* an address on the stack, within the physical frame that runs it */
    uint64_t address; /* its position in the range that the recording has given its function */
};

typedef VECTOR(struct interpreted_frame) interpreted_frame_list; /* innermost first */

enum frame_kind {
    FRAME_JIT,
    FRAME_INLINED, /* compiled into the function of the next frame towards the root */
    FRAME_INTERPRETED,
    FRAME_STUB,
    FRAME_NATIVE,
    FRAME_KERNEL,
};

/* One function in a stack. A physical frame holds one or more of these. */
struct frame {
    enum frame_kind kind;
    uint64_t address; /* the physical frame's */

    /* The code or the interpreted method as a runtime reported it. Without a symbol, it is zero. */
    struct range code;
    uint32_t offset;   /* of the instruction within that code */
    bool hides_method; /* it is an interpreter's, and its method is not known */

    /* Each is one line of valid UTF-8. All versions of a method have the same `function`. */
    const char *function, *runtime, *tier;
    const char *title; /* the function as its language's users write it, where that differs */
    const char *file; /* NULL if unknown. It is as the target gave it: clean it before showing it */
    uint64_t line;
    const char *caveat; /* why it has no line, if the user can change that; or NULL */
};

typedef VECTOR(struct frame) frame_list;

static inline const char *frame_title(const struct frame *frame)
{
    return frame->title ?: frame->function;
}
