/* What the sampler needs to know of a JVM, to copy the frames that a virtual thread has frozen. */
#pragma once

#include "bpf/runtimes/peek.h"

/* The addresses of its variables, which it sets only as it starts. */
struct hotspot_guide {
    __u64 cont_returnBarrier, return_pc;
    __u64 Continuation_tail_offset;
    __u64 StackChunk_parent_offset, StackChunk_sp_offset, StackChunk_bottom_offset, offset_of_stack;
    __u64 UseCompressedOops, UseZGC, UseShenandoahGC, oops_base, oops_shift;
};

/*
 * What is copied begins so. Then for each chunk of frames, innermost first, there is a word with
 * its size and that many bytes. A size of 0 ends a copy that is whole.
 */
struct hotspot_frozen {
    __u64 entry;     /* the ContinuationEntry, which lies in the frame of enterSpecial() */
    __u64 return_pc; /* in that method */
};

/* A chunk's copy begins with the saved frame pointer and the return address of its first frame. */
#define HOTSPOT_CHUNK_LEAD 16
