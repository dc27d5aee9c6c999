/* One sample while its stack and its heap frames are being copied. */
#pragma once

#include "bpf/program.h"
#include "bpf/sample_copy.h"
#include ARCH_REGISTERS_HEADER

#define PEEK_OR_ZERO(type, address)               \
    ({                                            \
        type value_;                              \
        PEEK(NULL, address, value_) ? 0 : value_; \
    })

/* It is kept in a map, where the verifier does not track its values through each turn of a loop. */
struct sample_walk {
    struct registers registers;
    struct heap_guide guide;
    __u64 at, end;        /* what is left of the stack */
    __u64 thread_pointer; /* at most THREAD_BLOCK_SIZE_MAX past pthread_self() */
    __u64 interpreter, thread, frame, clause;
    __u32 frames_left, failed, knows_end;
    struct sample_copy stack, frames, frozen;
};

struct walk_context {
    void *event;
    struct sample_walk *walk;
};

/* For each CPU, an event that writes to the ring of that CPU's samples. */
DEFINE_MAP(channels, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32, __u32, 0);

static __always_inline void send_copy(const struct walk_context *context, struct sample_copy *copy)
{
    __u64 size = __builtin_offsetof(struct sample_copy, words) + copy->size;

    PIN(size);
    if (size > sizeof(*copy) ||
        bpf_perf_event_output(context->event, &channels, BPF_F_CURRENT_CPU, copy, size))
        context->walk->failed = true;
}

/* The room for one more frame, which the caller fills in; NULL past the limit. */
static __always_inline struct heap_frame *add_heap_frame(const struct walk_context *context)
{
    struct sample_walk *walk = context->walk;

    if (walk->frames.size == COPY_SIZE) {
        send_copy(context, &walk->frames);
        walk->frames.size = 0;
    }

    __u64 index = walk->frames.size / sizeof(struct heap_frame);

    PIN(index);
    if (!walk->frames_left || index >= COPY_SIZE / sizeof(struct heap_frame))
        return NULL;
    walk->frames_left--;
    walk->frames.size += sizeof(struct heap_frame);
    return &walk->frames.frames[index];
}
