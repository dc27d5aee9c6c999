/*
 * What the sampler's BPF program copies at a sample's instant. It sends that through the sample's
 * own ring, just ahead of the sample.
 */
#pragma once

#include "bpf/runtimes/cpython/guide.h"
#include "bpf/runtimes/hotspot/guide.h"
#include "bpf/runtimes/mono/guide.h"
#include "bpf/runtimes/v8/guide.h"

#define COPY_SIZE 4096 /* a page, since a read fails whole if one of its pages is not in memory */
#define COPIED_STACK_MAX (1 << 20)
#define HEAP_FRAMES_MAX 4096
#define GUIDES_MAX 16384

enum copy_kind {
    COPY_FIRST, /* the top of the stack, with which each sample's copies begin */
    COPY_STACK, /* its next part, which is empty if it cannot be read */
    COPY_FRAMES,
    COPY_FROZEN, /* the next bytes of frames that a runtime's unwinder reads, in its own form */
};

enum heap_runtime {
    HEAP_V8,
    HEAP_CPYTHON,
    HEAP_HOTSPOT,
    HEAP_MONO,
    HEAP_CORECLR,
    HEAP_RUNTIMES,
};

/* An interpreter's frame whose function is an object on its heap. They come innermost first. */
struct heap_frame {
    __u64 slot;     /* an address in the native frame that runs it; 0 if it is the next one's */
    __u64 function; /* the object's address; 0 if this only gives a slot */
    __u64 identity; /* tells the object from others that have had its address */
    __u32 position; /* of its bytecode, from 1; 0 if unknown */
    __u32 runtime;
};

struct sample_copy {
    __u32 kind, size;
    __u64 address; /* of a part of the stack */
    union {
        __u64 words[COPY_SIZE / sizeof(__u64)];
        struct heap_frame frames[COPY_SIZE / sizeof(struct heap_frame)];
        struct mono_heap_frame mono_frames[COPY_SIZE / sizeof(struct mono_heap_frame)];
    };
};

/* How to find one process's heap frames. A runtime that it does not have is zero. */
struct heap_guide {
    struct v8_guide v8;
    struct cpython_guide cpython;
    struct hotspot_guide hotspot;
    struct mono_guide mono;
};
