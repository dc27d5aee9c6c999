/*
 * Walks the Python frames of the current thread, in each interpreter. Where C calls Python there is
 * an entry frame, which lies on the native stack and so tells where the others belong.
 */
#pragma once

#include "bpf/sample_walk.h"

#define CPYTHON_STEPS_MAX (HEAP_FRAMES_MAX + 4096) /* frames, threads and interpreters */
#define CPYTHON_OWNED_BY_ENTRY 3
#define CPYTHON_REFERENCE_TAGS 3ULL

static __always_inline bool cpython_take_frame(struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    const struct cpython_guide *guide = &walk->guide.cpython;
    struct heap_frame *added = add_heap_frame(context);
    __u64 frame = walk->frame;
    __u8 owner;

    if (!added)
        return false;
    *added = (struct heap_frame){.runtime = HEAP_CPYTHON};
    if (PEEK(NULL, frame + guide->Frame.owner, owner))
        return false;
    walk->frame = PEEK_OR_ZERO(__u64, frame + guide->Frame.previous);
    if (owner >= CPYTHON_OWNED_BY_ENTRY) {
        added->slot = frame;
        return true;
    }

    __u64 code = PEEK_OR_ZERO(__u64, frame + guide->Frame.executable) & ~CPYTHON_REFERENCE_TAGS;
    __u64 offset =
        PEEK_OR_ZERO(__u64, frame + guide->Frame.instr_ptr) - code - guide->Code.code_adaptive;

    added->function = code ?: frame;
    added->identity = cpython_identity(NULL, guide, code);
    added->position = offset >> 32 ? 0 : offset / sizeof(__u16) + 1;
    /* A frame that is being pushed or popped may be followed by anything. */
    return added->identity;
}

static long cpython_step(__u32 turn, struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    const struct cpython_guide *guide = &walk->guide.cpython;

    if (walk->frame)
        return !cpython_take_frame(context);
    if (walk->thread) {
        __u64 id = PEEK_OR_ZERO(__u64, walk->thread + guide->Thread.thread_id);

        if (walk->thread_pointer - id <= THREAD_BLOCK_SIZE_MAX)
            walk->frame = PEEK_OR_ZERO(__u64, walk->thread + guide->Thread.current_frame);
        walk->thread = PEEK_OR_ZERO(__u64, walk->thread + guide->Thread.next);
        return 0;
    }
    if (!walk->interpreter)
        return 1;
    walk->thread = PEEK_OR_ZERO(__u64, walk->interpreter + guide->Interpreter.threads_head);
    walk->interpreter = PEEK_OR_ZERO(__u64, walk->interpreter + guide->Interpreter.next);
    return 0;
}

static __always_inline void cpython_find_heap_frames(struct walk_context *context)
{
    struct sample_walk *walk = context->walk;

    if (!walk->guide.cpython.interpreters_head)
        return;
    walk->frame = walk->thread = 0;
    walk->interpreter = PEEK_OR_ZERO(__u64, walk->guide.cpython.interpreters_head);
    bpf_loop(CPYTHON_STEPS_MAX, cpython_step, context, 0);
}
