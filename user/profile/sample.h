/*
 * The model in the middle of a profile. A source gives raw samples, the unwinder and the symbolizer
 * make samples of them, and each output is a view of that stream. It knows of no file format.
 */
#pragma once

#include "arch/machine_frame.h"
#include "symbols/frame.h"

/* What stands for the runtime in the frames that no runtime has named. */
#define RUNTIME_NATIVE "native"
#define RUNTIME_KERNEL "kernel"
#define RUNTIME_UNNAMED "unnamed" /* JIT code that has no name */

/* What outputs show in place of the missing callers of a cut stack. */
#define CUT_NAME "[cut stack]"

/* Likewise for the container of a process that is in none. */
#define NO_CONTAINER "[none]"

/* A thread. A process is known by its first. */
struct task {
    uint32_t serial;       /* tells it from the other holders of its id */
    const char *name;      /* its runtime's, or else the kernel's; one line of valid UTF-8 */
    const char *container; /* a process's, as the engines show it; or "" */
};

struct sample {
    uint64_t time; /* on CLOCK_MONOTONIC, if the names come from the journal */
    uint32_t pid, tid;
    size_t event;    /* which of the source's events it is of, from 0 */
    uint64_t weight; /* how many of that event it stands for; at least 1 */
    bool cut;        /* its outermost callers are missing */

    /* The stream fills in the rest. */
    uint64_t stamp; /* its time on its source's clock */
    const struct task *process, *thread;
    const struct process_history *history; /* its process's, or NULL if the journal has none */
    bool unwound;                          /* here, and not by its source */
    bool marked;                           /* its source's chain has got marks here */
    frame_list frames;                     /* leaf first; there is at least one */
};

/* A sample as its source has it. */
struct raw_sample {
    struct sample sample;
    bool in_kernel;
    bool is_undated;  /* it sums up all of the recording, and comes after all that are dated */
    uint64_t address; /* of the instruction that was sampled */

    /* The user's part of the stack: a copy to unwind, or if that is empty, its addresses. */
    struct stack_copy stack;
    struct machine_frame registers;
    address_list chain; /* leaf first */

    interpreted_frame_list interpreted;
    struct cursor frozen;        /* see struct unwinding */
    address_list kernel_callers; /* of the sampled instruction, innermost first */
};

/* Embedded in the struct of an output. */
struct sample_view {
    /* The sample lasts for the call only. A negative errno ends the stream. */
    int (*add)(struct sample_view *view, const struct sample *sample);
    /*
     * If no view needs them, frames have only their kind, address and code, which is much cheaper.
     */
    bool needs_names;
};

typedef VECTOR(struct sample_view *) view_list;
