/*
 * Reading V8's objects, in BPF and in the daemon. A heap object goes by its tagged pointer. Only
 * builds without pointer compression are served, so a tagged value is 64 bits wide.
 */
#pragma once

#include "bpf/runtimes/peek.h"

#define V8_WORD 8
#define V8_HEAP_OBJECT_TAG 1
#define V8_WEAK_TAG 2 /* is set as well in a weak pointer */
#define V8_TAG_MASK 3
#define V8_SMI_SHIFT 32 /* a small integer, a Smi, is the upper half of its word */
#define V8_PAGE_SIZE (256 * 1024ULL)
#define V8_CODE_KIND_MASK 0xf
#define V8_NOT_OSR (-1)
#define V8_WASM_ANONYMOUS (-1) /* the index of code that is no function's */

/* Which probe an event is from. */
enum v8_site {
    V8_FUNCTION_COMPILED,
    V8_REGEXP_ASSEMBLED,
    V8_CODE_BUILT,
    V8_CODE_FLUSHED, /* the same, told by the start of its instructions */
    V8_MOVED,
    V8_MOVED_IN_ALLOCATION, /* the same, with one more argument */
    V8_RANGE_FREED,
    V8_PAGE_FREED,
    V8_CHUNK_FREED,
    V8_PAGE_SWEPT,
    V8_RANGE_SWEPT, /* the same, with two more arguments */
    V8_ISOLATE_ENDED,
    V8_BUILTINS_PLACED,
    V8_WASM_PUBLISHED, /* this and the next three tell of new code */
    V8_WASM_BATCH_PUBLISHED,
    V8_WASM_TABLE_PUBLISHED,
    V8_WASM_WRAPPER_MADE,
    V8_WASM_FREED,
    V8_WASM_SPACE_FREED,
    V8_WASM_MODULE_FREED,
};

/* What differs between releases, and V8 does not publish. */
struct v8_release {
    __u16 major, minor;
    __u16 ScopeInfo_flags;         /* the offset of the 32 bits that hold them */
    __u16 ScopeInfo_position_info; /* 0 if it follows the names */
    __u16 module_scope;            /* the scope type with one more field, or V8_NO_SCOPE */
    __u16 Code_instruction_stream, Code_flags, Code_instruction_size; /* 0 where published */
    __u32 Code_is_context_specialized; /* a flag; 0 if names do not show it */
    __u16 WasmCode_instructions_size, WasmCode_index, WasmCode_flags, WasmCode_kind_bits;
    char osr_marker[2];
    char regexp_marker[2]; /* "" where a name is "RegExp:" and the pattern */
};

#define V8_NO_SCOPE 0xffff

#define V8_OPERAND_SCALES 3

/* What only the daemon needs, to copy debug data. */
struct v8_debug_layout {
    __u64 kBytecodeSizes; /* a link-time address: a length for each scale and bytecode */
    __u8 is_known, bytecodes;
    __u16 ByteArray, TrustedByteArray, BytecodeArray; /* instance types */
    __u16 Code_position_table, BytecodeArray_position_table, BytecodeArray_data;
    __u16 literals, inlining_positions; /* in DeoptimizationData */
    __u16 JSFunction_shared;
};

/* Instance types, code kinds and the offsets of fields, under V8's own names. */
struct v8_layout {
    struct v8_release release;
    __u64 global_wasm_state; /* link-time addresses; 0 if stripped */
    __u64 Version_major;
    struct {
        __u16 Code, FixedArray, FreeSpace, InstructionStream, IrRegExpData, Map, ScopeInfo, Script;
        __u16 SharedFunctionInfo;
    } type;
    struct {
        __u16 regexp, js_to_wasm, c_wasm_entry, baseline, maglev, turbofan;
    } kind;
    struct {
        __u16 instance_type;
    } Map;
    struct {
        __u16 size_unit;
    } FreeSpace;
    struct {
        __u16 deoptimization_data, wrapper, instruction_stream, instruction_start, flags;
        __u16 instruction_size, osr_offset;
    } Code;
    struct {
        __u16 code, body;
    } InstructionStream;
    struct {
        __u16 function_data, name_or_scope_info, script, function_literal_id;
    } SharedFunctionInfo;
    struct {
        __u16 context_local_count, variable_part;
    } ScopeInfo;
    struct {
        __u16 source, name, line_offset, column_offset, id, infos;
    } Script;
    struct {
        __u16 length, chars, first, second, parent, offset, actual, resource, resource_data;
    } String;
    struct {
        __u16 length, data;
    } FixedArray;
    struct {
        __u16 shared_info;
    } DeoptimizationData;
    /* Of an IrRegExpData, or of the FixedArray that does its job where there is no such type. */
    struct {
        __u16 source, flags, latin1_code, uc16_code;
    } RegExpData;
    struct v8_debug_layout debug;
};

struct v8_range {
    __u64 start, size;
};

struct v8_move {
    __u64 from;
    struct v8_range to;
};

struct v8_code {
    __u64 object, stream;
    __u64 start;
    __u32 size, flags;
    __s32 osr_offset;
};

struct v8_wasm_code {
    __u64 object, module;
    __u64 start;
    __u32 size;
    __s32 index;
    __u8 flags;
};

/* The stretches of a code page that are free once it has been swept, as offsets. */
#define V8_GAPS_MAX 4000
struct v8_sweep {
    __u64 page;
    __u32 count;
    __u32 unused;
    struct {
        __u32 start, end;
    } gaps[V8_GAPS_MAX];
};

static inline bool v8_is_object(__u64 value)
{
    return (value & V8_TAG_MASK) == V8_HEAP_OBJECT_TAG;
}

static inline __s32 v8_smi(__u64 value)
{
    return (__s32)(value >> V8_SMI_SHIFT);
}

#define V8_PEEK(target, object, offset, field) \
    PEEK(target, (object)-V8_HEAP_OBJECT_TAG + (offset), field)

/* 0 if it cannot be read. */
DECODER __u64 v8_word(struct target *target, __u64 address)
{
    __u64 value;

    return PEEK(target, address, value) ? 0 : value;
}

DECODER __u64 v8_field(struct target *target, __u64 object, __u64 offset)
{
    return v8_word(target, object - V8_HEAP_OBJECT_TAG + offset);
}

/* The instance type. Negative for a Smi, and for the place that an object has been moved from. */
DECODER int v8_type(struct target *target, const struct v8_layout *layout, __u64 object)
{
    __u64 map = v8_is_object(object) ? v8_field(target, object, 0) : 0;
    __u16 type;

    return !v8_is_object(map) || V8_PEEK(target, map, layout->Map.instance_type, type) ? -1 : type;
}

/* Fails for bytecode, and for code whose instructions are not on the heap. */
DECODER int v8_read_code(struct target *target, const struct v8_layout *layout, __u64 object,
                         struct v8_code *code)
{
    code->object = object;
    if (v8_type(target, layout, object) != layout->type.Code ||
        V8_PEEK(target, object, layout->Code.instruction_stream, code->stream) ||
        V8_PEEK(target, object, layout->Code.instruction_start, code->start) ||
        V8_PEEK(target, object, layout->Code.instruction_size, code->size) ||
        V8_PEEK(target, object, layout->Code.flags, code->flags) ||
        V8_PEEK(target, object, layout->Code.osr_offset, code->osr_offset))
        return -1;
    return code->start == code->stream - V8_HEAP_OBJECT_TAG + layout->InstructionStream.body ? 0
                                                                                             : -1;
}

static inline __u32 v8_kind(const struct v8_code *code)
{
    return code->flags & V8_CODE_KIND_MASK;
}

static inline bool v8_is_function(const struct v8_layout *layout, const struct v8_code *code)
{
    return v8_kind(code) >= layout->kind.baseline && v8_kind(code) <= layout->kind.turbofan;
}

/* For use during a collection, when the Code may have moved and left only its fields behind. */
DECODER int v8_read_stream(struct target *target, const struct v8_layout *layout, __u64 stream,
                           struct v8_range *range)
{
    __u64 code = v8_field(target, stream, layout->InstructionStream.code);
    __u32 size;

    range->start = stream - V8_HEAP_OBJECT_TAG + layout->InstructionStream.body;
    range->size = 0;
    if (!v8_is_object(code) || V8_PEEK(target, code, layout->Code.instruction_size, size))
        return -1;
    range->size = size;
    return 0;
}

DECODER int v8_read_wasm_code(struct target *target, const struct v8_layout *layout, __u64 object,
                              struct v8_wasm_code *code)
{
    const struct v8_release *release = &layout->release;
    struct {
        __u64 native_module, instructions;
    } head;

    if (PEEK(target, object, head) ||
        PEEK(target, object + release->WasmCode_instructions_size, code->size) ||
        PEEK(target, object + release->WasmCode_index, code->index) ||
        PEEK(target, object + release->WasmCode_flags, code->flags))
        return -1;
    code->object = object;
    code->module = head.native_module;
    code->start = head.instructions;
    return 0;
}
