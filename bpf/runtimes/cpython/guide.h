/* What the sampler needs to know of a CPython, to walk the frames of its threads. */
#pragma once

#include "bpf/runtimes/peek.h"

/* The offsets are those of _Py_DebugOffsets. */
struct cpython_guide {
    __u64 interpreters_head, PyCode_Type; /* addresses */
    struct {
        __u32 next, threads_head;
    } Interpreter;
    struct {
        __u32 next, current_frame, thread_id;
    } Thread;
    struct {
        __u32 previous, executable, instr_ptr, owner;
    } Frame;
    struct {
        __u32 type, version, code_adaptive;
    } Code;
};

/* Each code object of an interpreter has a co_version of its own. 0 if it is no code object. */
DECODER __u64 cpython_identity(struct target *target, const struct cpython_guide *guide, __u64 code)
{
    __u64 type;
    __u32 version;

    if (PEEK(target, code + guide->Code.type, type) || type != guide->PyCode_Type ||
        PEEK(target, code + guide->Code.version, version))
        return 0;
    return version + 1ULL;
}
