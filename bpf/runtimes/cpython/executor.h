/*
 * Copying an executor out of a target, in BPF and in the daemon. The copy holds all that its symbol
 * is made from, since an executor and its code objects may be gone a moment later.
 */
#pragma once

#include "bpf/event.h"
#include "bpf/runtimes/peek.h"

#define CPYTHON_UOPS_MAX 3072
#define CPYTHON_CODES_MAX 16 /* the function in which a trace starts, and those that it enters */
#define CPYTHON_TEXT_MAX 1024
#define CPYTHON_TABLE_MAX 16384
#define CPYTHON_DATA_MAX (EVENT_PAYLOAD_MAX - 1024)
#define CPYTHON_SIZE_MAX (16 << 20)
#define CPYTHON_PAGE 4096
#define CPYTHON_UNKNOWN (-1)

/* What is the same in all supported versions. */
#define OBJECT_TYPE 8
#define OBJECT_LENGTH 16 /* of bytes and of str */
#define BYTES_DATA 32
#define STRING_STATE 32
#define STRING_ASCII_DATA 40
#define STRING_DATA 56 /* or, unless it is compact, a pointer to the data */
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT(state) ((state) >> 5 & 1)
#define STRING_IS_ASCII(state) ((state) >> 6 & 1)
#define FUNCTION_CODE 48
#define CODE_UNIT 2L
#define EXECUTOR_TRACE 24
#define EXECUTOR_OPCODE 32
#define EXECUTOR_VALID 34

enum cpython_site {
    CPYTHON_ENTERED,
    CPYTHON_RETURNED,
    CPYTHON_FREED
};

struct cpython_layout {
    __u64 runtime;
    __u32 minor;
    __u32 interpreters_head;
    struct {
        __u32 size, next, gil_holder;
    } Interpreter;
    struct {
        __u32 current_frame, previous_executor, jit_tracer_state;
    } Thread;
    struct {
        __u32 filename, qualname, linetable, firstlineno, executors, code_adaptive;
    } Code;
    struct cpython_executor_layout {
        __u32 index, next, code, exit_count, code_size, jit_size, jit_code, jit_side_entry, exits;
        __u32 uop_size, opcode_bits;
    } Executor;
    /* Empty where the build does not name its micro-ops. */
    struct cpython_opcodes {
        __u16 first, count;
    } set_ip, check_validity_and_set_ip, error_pop_n, push_frame;
};

/* The start of a _PyUOpInstruction, and a _PyExitData, as the target has them. */
struct raw_uop {
    __u16 opcode_and_format, oparg;
    __u16 low, high; /* a target; or jump_target and error_target */
    __u64 operand;
};

struct raw_exit {
    __u32 target;
    __u16 temperature; /* before 3.15 */
    __u64 executor;
};

struct cpython_header {
    __u64 start, size, body, trace, code;
    __u32 uops, exits;
    __s32 index;
    __u8 opcode, valid;
};

/* Where a trace starts. If the offset is unknown, `code` is the code object of its parent. */
struct cpython_origin {
    __u64 executor, code, parent;
    __s32 offset, exit; /* in code units; and among the parent's exits */
};

struct cpython_uop {
    __u16 opcode;
    __u8 jumps; /* it has `jump` and `error` instead of a target */
    __u8 code;  /* which of the copy's code objects runs after it, from 1; 0 if it does not tell */
    union {
        __u16 target, jump;
    };
    __u16 error;
};

struct cpython_exit {
    __u64 stub_start; /* the shared code that a cold exit runs, or 0 */
    __u32 stub_size, target;
};

struct cpython_text {
    __u16 at, size, width;
};

struct cpython_code {
    __u64 address;
    struct cpython_text qualname, filename, linetable;
    __s32 first_line;
};

struct cpython_copy {
    struct cpython_origin origin;
    struct cpython_header header;
    struct cpython_header other; /* scratch, for a parent or a stub: BPF's stack is small */
    __u64 parent_start, code_type;
    __u32 id, parent_id, code_count, used, failed;
    struct cpython_code codes[CPYTHON_CODES_MAX];
    /* The micro-ops, the exits, then texts. */
    _Alignas(8) __u8 data[CPYTHON_DATA_MAX];
};

struct cpython_copier {
    struct target *target;
    const struct cpython_layout *layout;
    struct cpython_copy *copy;
};

#ifdef __bpf__
#define STEP static long
#define REPEAT(count, step, context) bpf_loop(count, step, context, 0)
#else
#define STEP static inline long
#define REPEAT(count, step, context) for (__u32 i_ = 0; i_ < (count) && !step(i_, context); i_++)
#endif

/* Repeats a bound that is checked already: Linux 6.1 forgets it if the value was spilled before. */
#define BELOW(limit, value)       \
    ({                            \
        __u64 bounded_ = (value); \
        PIN(bounded_);            \
        bounded_ % (limit);       \
    })

#define cpython_copy_size(copy) (__builtin_offsetof(struct cpython_copy, data) + (copy)->used)

/* An executor points at its own tail, which nothing else is likely to: that proves the layout. */
DECODER bool cpython_read_header(const struct cpython_copier *copier, __u64 executor,
                                 struct cpython_header *ret)
{
    const struct cpython_executor_layout *at = &copier->layout->Executor;

    return !(PEEK(copier->target, executor + EXECUTOR_TRACE, ret->trace) ||
             PEEK(copier->target, executor + at->exit_count, ret->exits) ||
             ret->trace != executor + at->exits + ret->exits * sizeof(struct raw_exit) ||
             PEEK(copier->target, executor + at->code_size, ret->uops) ||
             PEEK(copier->target, executor + at->jit_size, ret->size) ||
             PEEK(copier->target, executor + at->jit_code, ret->start) ||
             PEEK(copier->target, executor + at->jit_side_entry, ret->body) ||
             PEEK(copier->target, executor + at->code, ret->code) ||
             PEEK(copier->target, executor + at->index, ret->index) ||
             PEEK(copier->target, executor + EXECUTOR_OPCODE, ret->opcode) ||
             PEEK(copier->target, executor + EXECUTOR_VALID, ret->valid) ||
             (ret->start | ret->size) % CPYTHON_PAGE || ret->size > CPYTHON_SIZE_MAX ||
             ret->body - ret->start >= ret->size || ret->uops > CPYTHON_UOPS_MAX ||
             ret->exits > ret->uops);
}

DECODER bool cpython_read_exit(const struct cpython_copier *copier, __u64 executor, __u32 index,
                               struct raw_exit *ret)
{
    return !PEEK(copier->target, executor + copier->layout->Executor.exits + index * sizeof(*ret),
                 *ret);
}

/* Appends as much as there is room for. */
DECODER bool copy_bytes(const struct cpython_copier *copier, __u64 address, __u64 size,
                        struct cpython_text *ret)
{
    __u64 used = copier->copy->used;

    if (used > CPYTHON_DATA_MAX)
        return false;
    size = size < CPYTHON_DATA_MAX - used ? size : CPYTHON_DATA_MAX - used;
    size = size < CPYTHON_TABLE_MAX ? size : CPYTHON_TABLE_MAX - 1;
    ret->at = used;
    ret->size = size;
    copier->copy->used = used + size;
    return !peek(copier->target, address, copier->copy->data + BELOW(EVENT_PAYLOAD_MAX, used),
                 BELOW(CPYTHON_TABLE_MAX, size));
}

DECODER bool copy_string(const struct cpython_copier *copier, __u64 field, struct cpython_text *ret)
{
    __u64 string, length, data;
    __u8 state;

    if (PEEK(copier->target, field, string) ||
        PEEK(copier->target, string + OBJECT_LENGTH, length) ||
        PEEK(copier->target, string + STRING_STATE, state))
        return false;
    data = string + (STRING_IS_ASCII(state) ? STRING_ASCII_DATA : STRING_DATA);
    if (!STRING_IS_COMPACT(state) && PEEK(copier->target, string + STRING_DATA, data))
        return false;
    ret->width = STRING_WIDTH(state);
    length = (length < CPYTHON_TEXT_MAX ? length : CPYTHON_TEXT_MAX) * ret->width;
    return copy_bytes(copier, data, length, ret) && ret->size == length;
}

/* Adds a code object to the copy, once. Returns its number from 1, or 0 on failure. */
DECODER __u32 copy_code(const struct cpython_copier *copier, __u64 address)
{
    const struct cpython_layout *layout = copier->layout;
    struct cpython_copy *copy = copier->copy;
    __u64 count = copy->code_count, type, table, size;

    for (__u32 i = 0; i < CPYTHON_CODES_MAX; i++)
        if (copy->codes[i].address == address)
            return i + 1;
    if (count >= CPYTHON_CODES_MAX || PEEK(copier->target, address + OBJECT_TYPE, type) ||
        type != copy->code_type)
        return 0;

    struct cpython_code *code = &copy->codes[BELOW(CPYTHON_CODES_MAX, count)];

    if (!copy_string(copier, address + layout->Code.qualname, &code->qualname) ||
        !copy_string(copier, address + layout->Code.filename, &code->filename) ||
        PEEK(copier->target, address + layout->Code.firstlineno, code->first_line))
        return 0;
    if (PEEK(copier->target, address + layout->Code.linetable, table) ||
        PEEK(copier->target, table + OBJECT_LENGTH, size) ||
        !copy_bytes(copier, table + BYTES_DATA, size, &code->linetable))
        code->linetable.size = 0;
    code->address = address;
    return copy->code_count = count + 1;
}

DECODER bool read_uop(const struct cpython_copier *copier, const struct cpython_header *header,
                      __u64 index, struct raw_uop *ret)
{
    if (PEEK(copier->target, header->trace + index * copier->layout->Executor.uop_size, *ret))
        copier->copy->failed = true;
    return !copier->copy->failed;
}

/* Adds a micro-op to a trace's id: FNV-1a, over the fields that are the same in each run. */
DECODER __u32 digest(__u32 id, const struct raw_uop *uop)
{
    const __u32 prime = 16777619;

    return ((id ^ uop->opcode_and_format) * prime ^ uop->low) * prime;
}

STEP digest_parent(__u32 index, struct cpython_copier *copier)
{
    struct raw_uop raw;

    if (!read_uop(copier, &copier->copy->other, index, &raw))
        return 1;
    copier->copy->parent_id = digest(copier->copy->parent_id, &raw);
    return 0;
}

DECODER bool is_among(__u16 opcode, struct cpython_opcodes opcodes)
{
    return (__u16)(opcode - opcodes.first) < opcodes.count;
}

STEP copy_uop(__u32 index, struct cpython_copier *copier)
{
    const struct cpython_layout *layout = copier->layout;
    struct cpython_copy *copy = copier->copy;
    struct raw_uop raw, deopt;

    if (!read_uop(copier, &copy->header, index, &raw))
        return 1;

    struct cpython_uop *uop = (void *)(copy->data + BELOW(EVENT_PAYLOAD_MAX, index * sizeof(*uop)));

    copy->id = digest(copy->id, &raw);
    uop->opcode = raw.opcode_and_format & ((1 << layout->Executor.opcode_bits) - 1);
    uop->jumps = (__s16)raw.opcode_and_format < 0;
    uop->target = is_among(uop->opcode, layout->error_pop_n) ? raw.operand : raw.low;
    uop->error = raw.high;
    uop->code = 0;
    /* Before 3.15 its operand is the callee: a function, or with the low bit set its code. */
    if (is_among(uop->opcode, layout->push_frame) &&
        (raw.operand & 1 || !PEEK(copier->target, raw.operand + FUNCTION_CODE, raw.operand)))
        uop->code = copy_code(copier, raw.operand & ~1ULL);
    if (!is_among(uop->opcode, layout->set_ip) &&
        !is_among(uop->opcode, layout->check_validity_and_set_ip))
        return 0;
    /* Its operand is an instruction's address, and its target that instruction's index. */
    if (uop->jumps && read_uop(copier, &copy->header, raw.low, &deopt))
        raw.low = deopt.low;
    uop->code = copy_code(copier, raw.operand - CODE_UNIT * raw.low - layout->Code.code_adaptive);
    return 0;
}

STEP copy_exit(__u32 index, struct cpython_copier *copier)
{
    struct cpython_copy *copy = copier->copy;
    __u64 at = copy->header.uops * sizeof(struct cpython_uop) + index * sizeof(struct cpython_exit);
    struct raw_exit raw;

    if (at + sizeof(struct cpython_exit) > CPYTHON_DATA_MAX ||
        !cpython_read_exit(copier, copy->origin.executor, index, &raw))
        return copy->failed = true;

    struct cpython_exit *exit = (struct cpython_exit *)(copy->data + BELOW(EVENT_PAYLOAD_MAX, at));

    *exit = (struct cpython_exit){.target = raw.target};
    if (raw.executor && cpython_read_header(copier, raw.executor, &copy->other) &&
        copy->other.uops <= 1) {
        exit->stub_start = copy->other.start;
        exit->stub_size = copy->other.size;
    }
    return 0;
}

/* Fills in the rest of a copy whose `origin` and `header` the caller has set. */
DECODER void cpython_copy_executor(struct cpython_copier *copier)
{
    struct cpython_copy *copy = copier->copy;

    for (__u32 i = 0; i < CPYTHON_CODES_MAX; i++)
        copy->codes[i].address = 1;
    copy->parent_start = copy->id = copy->parent_id = copy->code_count = 0;
    copy->used = copy->header.uops * sizeof(struct cpython_uop) +
                 copy->header.exits * sizeof(struct cpython_exit);
    copy->failed = PEEK(copier->target, copy->origin.code + OBJECT_TYPE, copy->code_type) ||
                   !copy_code(copier, copy->origin.code);
    if (copy->origin.parent && cpython_read_header(copier, copy->origin.parent, &copy->other)) {
        copy->parent_start = copy->other.start;
        REPEAT(copy->other.uops, digest_parent, copier);
    }
    REPEAT(copy->header.uops, copy_uop, copier);
    REPEAT(copy->header.exits, copy_exit, copier);
    if (copy->failed)
        copy->used = 0;
}
