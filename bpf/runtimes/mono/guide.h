/* What the sampler needs to know of a Mono whose interpreter keeps its frames on the heap. */
#pragma once

#include "bpf/runtimes/peek.h"

/* Of the interpreter's native function, each run of which has one or more InterpFrames. */
struct mono_guide {
    __u64 body_start, body_size; /* past its prologue */
    __u32 frame, clause_args;    /* where these variables are, from its stack pointer */
    __u32 locals_size;
};

/* What is copied is an array of these, innermost first. */
struct mono_heap_frame {
    __u64 stack_pointer; /* of the native frame that runs it */
    __u64 bytecode;      /* its method's; 0 follows the last frame of a run, if none is missing */
};
