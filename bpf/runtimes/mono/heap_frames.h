/*
 * Walks the frames of Mono 6.12's interpreter. Each place on the stack that looks like a run of the
 * interpreter's native function is reported, and the unwinder decides later which of them are.
 */
#pragma once

#include "bpf/runtimes/mono/structs.h"
#include "bpf/sample_walk.h"

static __always_inline bool mono_add_frame(struct walk_context *context, __u64 bytecode)
{
    struct sample_walk *walk = context->walk;
    __u64 index = walk->frozen.size / sizeof(struct mono_heap_frame);

    PIN(index);
    if (!walk->frames_left || index >= COPY_SIZE / sizeof(struct mono_heap_frame))
        return false;
    walk->frames_left--;
    walk->frozen.mono_frames[index] = (struct mono_heap_frame){walk->interpreter, bytecode};
    walk->frozen.size += sizeof(struct mono_heap_frame);
    if (walk->frozen.size == COPY_SIZE) {
        send_copy(context, &walk->frozen);
        walk->frozen.size = 0;
    }
    return true;
}

/* walk->interpreter is the stack pointer of the run at hand. */
static long mono_step(__u32 turn, struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    struct InterpFrame frame, parent;
    __u64 jinfo, bytecode;

    if (PEEK(NULL, walk->frame, frame) ||
        PEEK(NULL, MONO_FIELD(frame.imethod, InterpMethod, jinfo), jinfo))
        return 1;
    /* A method has no bytecode until just before it first runs. */
    if (jinfo && (PEEK(NULL, MONO_FIELD(jinfo, MonoJitInfo, code_start), bytecode) || !bytecode ||
                  !mono_add_frame(context, bytecode)))
        return 1;
    /*
     * A frame that this run has made has an address among the run's variables, or its parent's
     * less one. A `finally` that an exception has reached is run apart, in its method's old frame.
     */
    if (frame.parent && walk->clause <= walk->interpreter) {
        if (PEEK(NULL, frame.parent, parent))
            return 1;
        walk->frame = frame.parent;
        walk->clause = parent.state_clause_args;
        if (frame.native_stack_addr - walk->interpreter < walk->guide.mono.locals_size ||
            frame.native_stack_addr == parent.native_stack_addr - 1)
            return 0;
    }
    mono_add_frame(context, 0);
    return 1;
}

static __always_inline void mono_try_frame(struct walk_context *context, __u64 pc, __u64 sp)
{
    struct sample_walk *walk = context->walk;
    const struct mono_guide *guide = &walk->guide.mono;

    if (pc - guide->body_start >= guide->body_size || PEEK(NULL, sp + guide->frame, walk->frame) ||
        PEEK(NULL, sp + guide->clause_args, walk->clause))
        return;
    walk->interpreter = sp;
    bpf_loop(HEAP_FRAMES_MAX, mono_step, context, 0);
}

/* Takes one word of the part of the stack that has just been copied for a return address. */
static long mono_try_word(__u32 index, struct walk_context *context)
{
    const struct sample_copy *stack = &context->walk->stack;

    mono_try_frame(context, stack->words[index % (COPY_SIZE / sizeof(__u64))],
                   stack->address + (index + 1ULL) * sizeof(__u64));
    return 0;
}

static __always_inline void mono_find_heap_frames(struct walk_context *context)
{
    struct sample_walk *walk = context->walk;

    if (!walk->guide.mono.body_size)
        return;
    if (walk->stack.kind == COPY_FIRST)
        mono_try_frame(context, register_pc(&walk->registers), register_sp(&walk->registers));
    bpf_loop(walk->stack.size / sizeof(__u64), mono_try_word, context, 0);
}
