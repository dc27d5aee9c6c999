/*
 * CPython's executors as they are made and freed. What the optimizer was asked is noted at its
 * entry, and its result is read at its return instructions.
 */
#include "bpf/probe.h"

#include "bpf/runtimes/cpython/executor.h"

#define COMPILATIONS_MAX 1024
#define INTERPRETERS_MAX 256
#define EXECUTORS_MAX 16384
#define REFERENCE_TAGS 3UL
#define TEMPERATURE_UNIT 16 /* an exit is hot once it has counted down to less */
#define MAX_CHAIN_DEPTH 4   /* at which a side exit goes into the bytecode, as a loop does */
#define EXECUTOR_ARRAY_ITEMS 8

/* 3.15's _PyJitTracerState, as far as it is needed. */
struct trace_start {
    __u64 is_tracing;
    __u32 stack_depth, chain_depth;
    __u64 exit, code, func, executor, start_instr;
};

struct call {
    __u64 sp, arguments[4];
};

DEFINE_MAP(calls, BPF_MAP_TYPE_LRU_HASH, __u32, struct call, COMPILATIONS_MAX);

struct search {
    struct cpython_copier copier;
    __u64 wanted;
};

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word;

    return PEEK(NULL, address, word) ? 0 : word;
}

/* In 3.13 the thread that runs the frame remembers the executor that it has just left. */
static long find_by_thread(__u32 index, struct search *search)
{
    const struct cpython_layout *layout = search->copier.layout;
    __u64 *interpreter = &search->copier.copy->origin.parent;
    __u64 thread = word_at(*interpreter + layout->Interpreter.gil_holder);

    if (word_at(thread + layout->Thread.current_frame) == search->wanted) {
        *interpreter = word_at(thread + layout->Thread.previous_executor);
        return 1;
    }
    *interpreter = word_at(*interpreter + layout->Interpreter.next);
    return !*interpreter;
}

/* In 3.14 the parent itself calls the optimizer, and it follows its child in the list. */
static long find_by_caller(__u32 index, struct search *search)
{
    const struct cpython_executor_layout *at = &search->copier.layout->Executor;
    __u64 *executor = &search->copier.copy->origin.parent;

    if (search->wanted - word_at(*executor + at->jit_code) < word_at(*executor + at->jit_size))
        return 1;
    *executor = index + 1 < EXECUTORS_MAX ? word_at(*executor + at->next) : 0;
    return !*executor;
}

/* Finds the parent's hot exit to the trace's first instruction. If there are two, it is unknown. */
static long find_exit(__u32 index, struct cpython_copier *copier)
{
    struct cpython_origin *origin = &copier->copy->origin;
    struct raw_exit exit;

    if (!cpython_read_exit(copier, origin->parent, index, &exit) ||
        exit.target != (__u32)origin->offset || exit.temperature >= TEMPERATURE_UNIT)
        return 0;

    bool again = origin->exit != CPYTHON_UNKNOWN;

    origin->exit = again ? CPYTHON_UNKNOWN : (int)index;
    return again;
}

/* uop_optimize(self, frame, start, result) in 3.13; then Optimize(frame, start, result, depth). */
static __always_inline void find_origin(struct hit *hit, struct cpython_copier *copier,
                                        const struct call *call)
{
    const struct cpython_layout *layout = copier->layout;
    struct cpython_origin *origin = &copier->copy->origin;
    const __u64 *arguments = layout->minor == 13 ? call->arguments + 1 : call->arguments;
    struct search search = {*copier, arguments[0]};

    origin->executor = word_at(arguments[2]);
    origin->code = word_at(arguments[0]) & ~REFERENCE_TAGS;
    origin->offset = (int)((arguments[1] - origin->code - layout->Code.code_adaptive) / CODE_UNIT);
    if (layout->minor == 13) {
        origin->parent = word_at(hit->event->bias + layout->runtime + layout->interpreters_head);
        bpf_loop(INTERPRETERS_MAX, find_by_thread, &search, 0);
    } else if (!word_at(origin->executor + layout->Executor.code)) {
        origin->parent = origin->executor;
        search.wanted = register_return_address(hit->regs);
        bpf_loop(EXECUTORS_MAX, find_by_caller, &search, 0);
    }
    if (cpython_read_header(copier, origin->parent, &copier->copy->other))
        bpf_loop(copier->copy->other.exits, find_exit, copier, 0);
}

/* Optimize(frame, thread) in 3.15, which has put its result in an exit or in the bytecode. */
static __always_inline void find_traced_origin(struct cpython_copier *copier, __u64 thread)
{
    const struct cpython_layout *layout = copier->layout;
    struct cpython_origin *origin = &copier->copy->origin;
    struct trace_start tracer;
    __u8 instruction[CODE_UNIT];

    if (PEEK(NULL, word_at(thread + layout->Thread.jit_tracer_state), tracer) ||
        PEEK(NULL, tracer.start_instr, instruction))
        return;
    origin->code = tracer.code;
    origin->offset =
        (int)((tracer.start_instr - tracer.code - layout->Code.code_adaptive) / CODE_UNIT);
    if (!tracer.exit || tracer.chain_depth % MAX_CHAIN_DEPTH == 0) {
        origin->executor = word_at(word_at(tracer.code + layout->Code.executors) +
                                   EXECUTOR_ARRAY_ITEMS + instruction[1] * sizeof(__u64));
    } else {
        origin->executor = word_at(tracer.exit + __builtin_offsetof(struct raw_exit, executor));
        origin->parent = tracer.executor;
        origin->exit = (int)((tracer.exit - tracer.executor - layout->Executor.exits) /
                             sizeof(struct raw_exit));
    }
}

static __always_inline void on_hit(struct hit *hit)
{
    struct cpython_copy *copy = hit->payload;
    struct cpython_copier copier = {NULL, hit->layout, copy};
    struct cpython_header *header = &copy->header;
    __u32 tid = hit->event->tid;

    if (hit->event->site == CPYTHON_ENTERED) {
        struct call call = {register_sp(hit->regs),
                            {register_argument(hit->regs, 0), register_argument(hit->regs, 1),
                             register_argument(hit->regs, 2), register_argument(hit->regs, 3)}};

        bpf_map_update_elem(&calls, &tid, &call, BPF_ANY);
        return;
    }
    if (hit->event->site == CPYTHON_FREED) {
        if (cpython_read_header(&copier, register_argument(hit->regs, 0), header))
            emit(hit, __builtin_offsetof(struct cpython_copy, other), header->start,
                 header->start + header->size);
        return;
    }

    struct call *call = bpf_map_lookup_elem(&calls, &tid);
    bool compiled = (int)register_result(hit->regs) > 0;
    bool saw_call = call && call->sp == register_sp(hit->regs);

    copy->origin = (struct cpython_origin){.exit = CPYTHON_UNKNOWN};
    if (compiled && saw_call) {
        if (copier.layout->minor >= 15)
            find_traced_origin(&copier, call->arguments[1]);
        else
            find_origin(hit, &copier, call);
    }
    bpf_map_delete_elem(&calls, &tid);
    if (compiled && !saw_call)
        ask_for_rundown(hit);
    if (!compiled || !saw_call)
        return;
    if (!cpython_read_header(&copier, copy->origin.executor, header) || header->uops <= 1) {
        emit(hit, 0, 0, ~0ULL);
        return;
    }
    cpython_copy_executor(&copier);
    emit(hit, cpython_copy_size(copy), header->start, header->start + header->size);
}
