#include "runtimes/v8/positions.h"

/*
 * An interrupt lets the instruction that is running finish, so a sample's address is that of the
 * next one. V8's own profiler takes the position of the byte before it, and so do we.
 */
#define SKID 1
#define OFFSET_FLAG_BITS 2
/* A position has a flag for one that is not JavaScript's, and two fields that count from 1. */
#define POSITION_IS_EXTERNAL 1
#define POSITION_CHARACTER(position) ((int64_t)((position) >> 1 & ((1U << 30) - 1)) - 1)
#define POSITION_CALL(position) ((uint16_t)((position) >> 31))

struct function {
    uint64_t key;
    const char *name, *file;
    uint32_t script_length, start, line, column, length;
    VECTOR(uint32_t) line_starts;
};

struct entry {
    int64_t offset;
    uint64_t position;
};

struct decoder {
    struct source_table *table;
    unsigned flags;
    VECTOR(struct entry) entries;
    VECTOR(struct function) functions;
    struct cursor calls;
    uint32_t *call_scopes; /* the id for each call, once it has one */
};

static void take_entries(struct decoder *decoder, struct cursor in)
{
    struct entry entry = {-1}; /* which stands for a function's entry */

    while (in.left && !in.failed) {
        uint32_t step = cursor_varint(&in);

        /* The older form keeps a flag in the sign, which its coding puts in the lowest bit. */
        entry.offset += step >> (decoder->flags & V8_DEBUG_PLAIN_OFFSETS ? OFFSET_FLAG_BITS : 1);
        entry.position = cursor_difference(&in, entry.position);
        VECTOR_PUSH(&decoder->entries, entry);
    }
    decoder->table->failed |= in.failed;
}

static void take_function(struct decoder *decoder, const struct symbol *symbol, struct cursor *in)
{
    struct function *function =
        VECTOR_PUSH(&decoder->functions, (struct function){cursor_varint(in)});

    function->name = cursor_text(in);
    function->file = cursor_text(in);
    if (!function->key)
        function->file = symbol_file(symbol);
    function->script_length = cursor_varint(in);
    function->start = cursor_varint(in);
    function->line = cursor_varint(in);
    function->column = cursor_varint(in);
    function->length = cursor_varint(in);

    struct cursor distances = cursor_block(in);

    for (uint32_t start = function->start; distances.left && !distances.failed;)
        VECTOR_PUSH(&function->line_starts, start += cursor_varint(&distances));
}

static int compare_functions(const void *a, const void *b)
{
    return COMPARE(((const struct function *)a)->key, ((const struct function *)b)->key);
}

static void locate(const struct function *function, int64_t character, struct source_scope *scope)
{
    if (character < function->start || character - function->start > function->length)
        return;

    size_t passed = VECTOR_PARTITION(start, &function->line_starts, *start <= character);

    scope->file = function->file;
    scope->script_length = function->script_length;
    scope->line = function->line + passed;
    scope->column = passed ? character - function->line_starts.items[passed - 1] + 1
                           : character - function->start + function->column;
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is counted */
static uint32_t add_scope(struct decoder *decoder, uint64_t position, unsigned depth)
{
    struct InliningPosition call = {.inlined_function_id = -1};
    size_t number = POSITION_CALL(position);
    struct source_scope scope = {};

    if (position & POSITION_IS_EXTERNAL)
        return 0;
    decoder->table->failed |=
        number > decoder->calls.left / sizeof(call) || depth == SOURCE_DEPTH_MAX;
    if (decoder->table->failed)
        return 0;
    if (number) {
        uint32_t *caller = &decoder->call_scopes[number - 1];

        memcpy(&call, decoder->calls.data + (number - 1) * sizeof(call), sizeof(call));
        scope.caller = *caller = *caller ?: add_scope(decoder, call.position, depth + 1);
        if (!scope.caller)
            return 0;
    }

    const struct function *function = VECTOR_SEARCH(
        &decoder->functions, &(struct function){v8_function_key(&call)}, compare_functions);

    if (function) {
        scope.function = number ? function->name : NULL;
        locate(function, POSITION_CHARACTER(position), &scope);
    }
    return source_table_add_scope(decoder->table, scope);
}

/* An entry holds from its offset to that of the next. */
static void add_entries(struct decoder *decoder)
{
    const struct entry *entries = decoder->entries.items;
    size_t count = decoder->entries.count;
    bool interpreted = decoder->flags & V8_DEBUG_BYTECODE;
    int shift = interpreted ? V8_FIRST_BYTECODE : SKID;

    for (size_t i = 0; i < count; i++)
        source_table_add_span(decoder->table, entries[i].offset + shift,
                              i + 1 < count ? entries[i + 1].offset + shift : UINT32_MAX,
                              add_scope(decoder, entries[i].position, 0));
    if (!count && !interpreted)
        decoder->table->caveat = "this V8 does not say which line or inlined function Maglev's "
                                 "code was running; that of Node 25 and later does";
}

/* The first size is that of the prologue, and each further one that of a bytecode's code. */
static void add_sparkplug(struct decoder *decoder, struct cursor sizes, struct cursor lengths)
{
    const struct entry *entries = decoder->entries.items;
    size_t next = 0;
    uint64_t offset = 0;
    uint32_t scope = 0;

    for (int64_t bytecode = -1; sizes.left && !sizes.failed && !lengths.failed;) {
        uint32_t size = cursor_varint(&sizes);

        for (; next < decoder->entries.count && entries[next].offset <= bytecode; next++)
            scope = add_scope(decoder, entries[next].position, 0);
        source_table_add_span(decoder->table, offset + SKID, offset + size + SKID, scope);
        offset += size;
        bytecode += bytecode < 0 ? 1 : (uint8_t)cursor_varint(&lengths);
    }
    decoder->table->failed |= sizes.failed || lengths.failed || lengths.left;
}

void v8_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                          struct source_table *table)
{
    struct decoder decoder = {table, cursor_varint(data)};
    bool sparkplug = decoder.flags & V8_DEBUG_SPARKPLUG;

    take_entries(&decoder, cursor_block(data));

    struct cursor sizes = sparkplug ? cursor_block(data) : (struct cursor){};
    struct cursor lengths_or_calls = cursor_block(data);

    while (data->left && !data->failed)
        take_function(&decoder, symbol, data);
    if (sparkplug) {
        add_sparkplug(&decoder, sizes, lengths_or_calls);
    } else {
        decoder.calls = lengths_or_calls;
        decoder.call_scopes = must_have(
            calloc(decoder.calls.left / sizeof(struct InliningPosition) + 1, sizeof(uint32_t)));
        add_entries(&decoder);
    }
    VECTOR_FOREACH (function, &decoder.functions)
        free(function->line_starts.items);
    free(decoder.functions.items);
    free(decoder.entries.items);
    free(decoder.call_scopes);
}
