/*
 * Copies a function's tables of positions and inlined calls off V8's heap, in the form that
 * positions.h describes. A collection may move any of them meanwhile, so they are read twice.
 */
#include "runtimes/v8/positions.h"
#include "runtimes/v8/v8.h"
#include "symbols/symbol_detail.h"

#define TABLE_SIZE_MAX MIB
#define DATA_SIZE_MAX (SYMBOL_DETAILS_MAX / 2)
#define FIRST_WITH_PLAIN_OFFSETS 14
/* This bytecode and the one before it, Wide, scale the next one's operands. */
#define EXTRA_WIDE 1

struct copier {
    const struct v8 *v8;
    const struct v8_names *names;
    struct v8_copy *scratch;
    struct buffer data;
};

static uint64_t field(const struct copier *copier, uint64_t object, uint64_t offset)
{
    return v8_field(copier->v8->target, object, offset);
}

static bool has_type(const struct copier *copier, uint64_t object, uint16_t type)
{
    return v8_type(copier->v8->target, copier->v8->layout, object) == type;
}

/* Of an array that has its length where a FixedArray has, and its bytes at `offset`. */
static bool read_bytes(const struct copier *copier, uint64_t array, uint16_t offset,
                       struct buffer *ret)
{
    uint32_t size = v8_smi(field(copier, array, copier->v8->layout->FixedArray.length));

    ret->size = size <= TABLE_SIZE_MAX ? size : 0;
    ret->data = xmalloc(ret->size + 1);
    return size == ret->size && target_read(copier->v8->target, array - V8_HEAP_OBJECT_TAG + offset,
                                            ret->data, size) == 0;
}

static bool add_array(struct copier *copier, uint64_t array, struct buffer *ret)
{
    const struct v8_layout *layout = copier->v8->layout;

    if (!(has_type(copier, array, layout->debug.ByteArray) ||
          has_type(copier, array, layout->debug.TrustedByteArray)) ||
        !read_bytes(copier, array, layout->FixedArray.data, ret))
        return false;
    buffer_add_block(&copier->data, ret->data, ret->size);
    return true;
}

/* NULL if it cannot be read. It lasts until the next call. */
static const struct v8_names *read_function(struct copier *copier, uint64_t shared)
{
    const struct v8 *v8 = copier->v8;
    struct v8_names *names = &copier->scratch->names;

    v8_copy_function(&(struct v8_copier){v8->target, v8->layout, copier->scratch}, shared,
                     field(copier, shared, v8->layout->SharedFunctionInfo.script));
    names->isolate = copier->names->isolate;
    return names->complete ? names : NULL;
}

static void add_text(struct copier *copier, const char *text, size_t length)
{
    buffer_add(&copier->data, text, length ? strnlen(text, length) : 0);
    buffer_add(&copier->data, "", 1);
}

static bool add_function(struct copier *copier, uint32_t key, const struct v8_names *names,
                         bool is_inlined)
{
    AUTO_BUFFER struct buffer name = {};
    struct v8_spelling spelling = {};

    if (is_inlined)
        spelling = v8_spell_function(copier->v8, names, &name);
    buffer_add_varint(&copier->data, key);
    add_text(copier, name.data, name.size);
    add_text(copier, key ? name.data + spelling.file : NULL, key ? spelling.file_length : 0);
    return v8_add_lines(copier->v8, names, &copier->data) && copier->data.size < DATA_SIZE_MAX;
}

/* The code's event may be old, and another function's code may be in its place by now. */
static bool add_own_function(struct copier *copier, uint64_t shared, bool is_inlined)
{
    const struct v8_names *names = read_function(copier, shared);

    return names && !memcmp(&names->place, &copier->names->place, sizeof(names->place)) &&
           add_function(copier, 0, names, is_inlined);
}

static int compare_keys(const void *a, const void *b)
{
    return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static bool copy_optimized(struct copier *copier, const struct v8_code *code)
{
    const struct v8_layout *layout = copier->v8->layout;
    uint64_t shared = v8_function_of_optimized(copier->v8, code);
    uint64_t data = field(copier, code->object, layout->Code.deoptimization_data);
    uint64_t literals = field(copier, data, layout->debug.literals);
    AUTO_BUFFER struct buffer positions = {}, calls = {};
    AUTO_VECTOR VECTOR(uint32_t) keys = {};
    uint32_t done = 0;

    if (!add_array(copier, field(copier, code->object, layout->debug.Code_position_table),
                   &positions) ||
        !add_array(copier, field(copier, data, layout->debug.inlining_positions), &calls))
        return false;
    for (size_t i = 0; i < calls.size / sizeof(struct InliningPosition); i++)
        VECTOR_PUSH(&keys, v8_function_key((const struct InliningPosition *)calls.data + i));
    VECTOR_SORT(&keys, compare_keys);
    if (!add_own_function(copier, shared, keys.count && !keys.items[0]))
        return false;
    VECTOR_FOREACH (key, &keys) {
        if (*key == done)
            continue;

        uint64_t literal =
            field(copier, literals, layout->FixedArray.data + (*key - 1UL) * V8_WORD);
        const struct v8_names *names = read_function(copier, literal & ~V8_WEAK_TAG);

        /* A builtin has no script. */
        if (names && !add_function(copier, *key, names, true))
            return false;
        done = *key;
    }
    return true;
}

static bool add_lengths(struct copier *copier, const struct buffer *bytecodes)
{
    const struct v8_debug_layout *debug = &copier->v8->layout->debug;
    const uint8_t *bytes = (const uint8_t *)bytecodes->data;
    AUTO_BUFFER struct buffer lengths = {};
    uint8_t sizes[V8_OPERAND_SCALES * UINT8_MAX];
    size_t at = 0;

    if (target_read(copier->v8->target, copier->v8->bias + debug->kBytecodeSizes, sizes,
                    (size_t)V8_OPERAND_SCALES * debug->bytecodes) < 0)
        return false;
    while (at < bytecodes->size) {
        size_t scale = bytes[at] <= EXTRA_WIDE && at + 1 < bytecodes->size ? bytes[at] + 1 : 0;
        size_t bytecode = bytes[at + !!scale];
        size_t length =
            bytecode < debug->bytecodes ? sizes[scale * debug->bytecodes + bytecode] : 0;

        if (!length)
            return false;
        buffer_add_varint(&lengths, length + !!scale);
        at += length + !!scale;
    }
    buffer_add_block(&copier->data, lengths.data, lengths.size);
    return at == bytecodes->size;
}

static bool copy_sparkplug(struct copier *copier, const struct v8_code *code)
{
    const struct v8_layout *layout = copier->v8->layout;
    const struct v8_debug_layout *debug = &layout->debug;
    uint64_t array = field(copier, code->object, layout->Code.deoptimization_data);
    uint64_t shared = copier->names->shared;
    AUTO_BUFFER struct buffer positions = {}, sizes = {}, bytecodes = {};

    return field(copier, shared, layout->SharedFunctionInfo.function_data) == code->object &&
           has_type(copier, array, debug->BytecodeArray) &&
           add_array(copier, field(copier, array, debug->BytecodeArray_position_table),
                     &positions) &&
           add_array(copier, field(copier, code->object, debug->Code_position_table), &sizes) &&
           read_bytes(copier, array, debug->BytecodeArray_data, &bytecodes) &&
           add_lengths(copier, &bytecodes) && add_own_function(copier, shared, false);
}

static void add_flags(struct copier *copier, unsigned flags)
{
    bool plain = copier->v8->layout->release.major >= FIRST_WITH_PLAIN_OFFSETS;

    buffer_add_varint(&copier->data, flags | (plain ? V8_DEBUG_PLAIN_OFFSETS : 0));
}

static bool copy_bytecode(struct copier *copier)
{
    const struct v8_debug_layout *debug = &copier->v8->layout->debug;
    uint64_t shared = copier->names->shared, array = v8_bytecode_of(copier->v8, shared);
    AUTO_BUFFER struct buffer positions = {};

    add_flags(copier, V8_DEBUG_BYTECODE);
    if (!array ||
        !add_array(copier, field(copier, array, debug->BytecodeArray_position_table), &positions))
        return false;
    buffer_add_block(&copier->data, "", 0);
    return add_own_function(copier, shared, false);
}

static bool copy_compiled(struct copier *copier)
{
    const struct v8_layout *layout = copier->v8->layout;
    const struct v8_code *seen = &copier->names->code;
    bool sparkplug = v8_kind(seen) == layout->kind.baseline;
    struct v8_code code;

    add_flags(copier, sparkplug ? V8_DEBUG_SPARKPLUG : 0);
    return v8_find_code(copier->v8, seen->stream - V8_HEAP_OBJECT_TAG, &code) &&
           code.size == seen->size && v8_kind(&code) == v8_kind(seen) &&
           (sparkplug ? copy_sparkplug : copy_optimized)(copier, &code);
}

void v8_copy_debug_data(const struct v8 *v8, const struct v8_names *names, struct buffer *details)
{
    AUTO_FREE struct v8_copy *scratch = xmalloc(sizeof(*scratch));
    struct copier first = {v8, names, scratch}, second = first;
    bool (*copy)(struct copier *) = names->code.object ? copy_compiled : copy_bytecode;

    if (v8->layout->debug.is_known && copy(&first)) {
        target_refresh(v8->target);
        if (copy(&second) && first.data.size == second.data.size &&
            !memcmp(first.data.data, second.data.data, first.data.size))
            symbol_detail_add(details, DETAIL_DEBUG_DATA, first.data.data, first.data.size);
    }
    buffer_free(&first.data);
    buffer_free(&second.data);
}
