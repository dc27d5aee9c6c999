/*
 * Finds the functions of V8's interpreted frames. Native code may have broken the chain of frame
 * pointers, so each place on the stack that looks like such a frame is reported. The unwinder
 * decides later which of them are frames.
 */
#pragma once

#include "bpf/runtimes/v8/object.h"
#include "bpf/sample_walk.h"

#define V8_BYTECODE_SIZE_MAX (1 << 24)

/* During a collection an object may have moved, and left its new address in place of its map. */
static __always_inline __u64 v8_forwarded(__u64 object)
{
    __u64 map = v8_field(NULL, object, 0);

    return map && !v8_is_object(map) ? map + V8_HEAP_OBJECT_TAG : object;
}

static __always_inline __u64 v8_shared_of(const struct v8_guide *guide, __u64 function)
{
    __u64 shared = v8_forwarded(v8_field(NULL, function, guide->JSFunction_shared));
    __u16 type;

    return v8_is_object(shared) &&
                   !V8_PEEK(NULL, v8_field(NULL, shared, 0), guide->Map_instance_type, type) &&
                   type == guide->SharedFunctionInfo
               ? shared
               : 0;
}

/* Looks at one word of the part of the stack that has just been copied. */
static long v8_try_word(__u32 index, struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    const struct v8_guide *guide = &walk->guide.v8;
    __u64 word = walk->stack.words[index % (COPY_SIZE / V8_WORD)];
    __u64 address = walk->stack.address + (__u64)index * V8_WORD;
    /* It counts from the array's tagged address. At a function's entry it is one less. */
    __u64 before_first = guide->BytecodeArray_data - V8_HEAP_OBJECT_TAG - 2;
    __u64 position = (word >> V8_SMI_SHIFT) - before_first;
    struct v8_interpreted_frame frame;

    if ((__u32)word || position - 1 >= V8_BYTECODE_SIZE_MAX || PEEK(NULL, address, frame) ||
        !v8_is_object(frame.bytecode_array) || !v8_is_object(frame.function))
        return 0;

    __u64 shared = v8_shared_of(guide, frame.function), frame_pointer = address + sizeof(frame);
    struct heap_frame *added = shared ? add_heap_frame(context) : NULL;

    if (!added)
        return 0;
    /* The frame has its offset as of its last call. While it runs, that is in a register. */
    if (frame_pointer == register_fp(&walk->registers))
        position = register_v8_bytecode_array(&walk->registers) == frame.bytecode_array
                       ? register_v8_bytecode_offset(&walk->registers) - before_first
                       : 0;
    *added = (struct heap_frame){frame_pointer, shared, v8_identity(NULL, guide, shared),
                                 position <= V8_BYTECODE_SIZE_MAX ? position : 0, HEAP_V8};
    return 0;
}

static __always_inline void v8_find_heap_frames(struct walk_context *context)
{
    if (context->walk->guide.v8.SharedFunctionInfo)
        bpf_loop(context->walk->stack.size / V8_WORD, v8_try_word, context, 0);
}
