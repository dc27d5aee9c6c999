#include "runtimes/hotspot/scopes.h"

#include <uthash.h>

#define NUMBER_BYTES_MAX 5
#define NUMBER_GOES_ON 192 /* a byte of at least this is followed by another */
#define NUMBER_BITS 6
#define LINES_ESCAPE 0xff
#define LINE_BITS 3 /* of a byte that holds both differences */
#define LINE_STEPS_MAX (64 * MIB)

struct line {
    int32_t bci;
    uint32_t number;
    uint32_t place; /* in the table, which need not be in the order of bytecodes */
};

struct method {
    uint64_t index;
    const char *name, *file;
    struct cursor lines;
};

struct known_scope {
    uint32_t offset, id;
    UT_hash_handle hh;
};

struct decoder {
    struct source_table *table;
    unsigned flags;
    struct cursor scopes;
    VECTOR(struct method) methods;
    struct known_scope *known;
    size_t line_steps;
};

static uint8_t take_byte(struct cursor *in)
{
    const uint8_t *byte = cursor_take(in, 1);

    return byte ? *byte : 0;
}

/* The JVM calls this coding UNSIGNED5. */
static uint32_t take_number(struct cursor *in, unsigned flags)
{
    uint32_t sum = 0;

    for (unsigned i = 0; i < NUMBER_BYTES_MAX; i++) {
        uint32_t byte = take_byte(in);

        sum += (byte - (flags & DEBUG_SKIPS_ZERO)) << NUMBER_BITS * i;
        if (byte < NUMBER_GOES_ON)
            break;
    }
    return sum;
}

static uint32_t take_difference(struct cursor *in, unsigned flags)
{
    uint32_t zigzag = take_number(in, flags);

    return zigzag >> 1 ^ -(zigzag & 1);
}

/* `line` starts as zero, and holds the previous one after that. */
static bool take_line(struct cursor *in, unsigned flags, struct line *line)
{
    uint8_t byte = take_byte(in);
    bool escaped = byte == LINES_ESCAPE;

    line->bci = (int32_t)(line->bci + (escaped ? take_difference(in, flags) : byte >> LINE_BITS));
    line->number += escaped ? take_difference(in, flags) : byte % (1U << LINE_BITS);
    line->place++;
    return byte && !in->failed;
}

size_t hotspot_lines_size(struct cursor lines, unsigned flags)
{
    size_t size = lines.left;

    for (struct line line = {}; take_line(&lines, flags, &line);)
        continue;
    return lines.failed ? 0 : size - lines.left;
}

bool hotspot_scope_at(struct cursor scopes, uint32_t offset, unsigned flags,
                      struct hotspot_scope *ret)
{
    cursor_take(&scopes, offset);
    ret->caller = take_number(&scopes, flags);
    ret->method = take_number(&scopes, flags);
    ret->bci = (int32_t)(take_number(&scopes, flags) - 1);
    return !scopes.failed && ret->caller < offset && ret->method;
}

/*
 * As the JVM chooses: the first entry at the bytecode, or else the last of the nearest before it.
 */
static uint32_t find_line(struct decoder *decoder, struct cursor lines, int32_t bci)
{
    struct line best = {};

    decoder->line_steps += lines.left;
    decoder->table->failed |= decoder->line_steps > LINE_STEPS_MAX;
    for (struct line line = {}; take_line(&lines, decoder->flags, &line);) {
        if (line.bci == bci)
            return line.number;
        if (line.bci < bci && line.bci >= best.bci)
            best = line;
    }
    return best.number;
}

static int compare_methods(const void *a, const void *b)
{
    return COMPARE(((const struct method *)a)->index, ((const struct method *)b)->index);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is counted */
static uint32_t add_scope(struct decoder *decoder, uint32_t offset, unsigned depth)
{
    struct source_table *table = decoder->table;
    const struct method *method = NULL;
    struct hotspot_scope scope;
    struct known_scope *known;

    HASH_FIND(hh, decoder->known, &offset, sizeof(offset), known);
    if (known || !offset)
        return known ? known->id : 0;
    if (depth < SOURCE_DEPTH_MAX &&
        hotspot_scope_at(decoder->scopes, offset, decoder->flags, &scope))
        method = VECTOR_SEARCH(&decoder->methods, &(struct method){scope.method}, compare_methods);
    table->failed |= !method;
    if (!method || table->failed)
        return 0;

    struct source_scope added = {add_scope(decoder, scope.caller, depth + 1),
                                 scope.caller ? method->name : NULL, method->file,
                                 find_line(decoder, method->lines, MAX(scope.bci, 0))};

    known = NEW(struct known_scope);
    *known = (struct known_scope){offset, source_table_add_scope(table, added)};
    HASH_ADD(hh, decoder->known, offset, sizeof(offset), known);
    return known->id;
}

/*
 * A PcDesc is at the end of the instructions that it describes. Where only calls have one, it is
 * given just the call's last byte. A caller's frame is there, and no sampled instruction begins
 * there.
 */
static void decode_compiled(struct decoder *decoder, struct cursor *data)
{
    struct cursor descriptions = cursor_block(data);
    bool describes_all = decoder->flags & DEBUG_ALL_INSTRUCTIONS;
    struct known_scope *known, *next;
    uint32_t done = 0;

    decoder->scopes = cursor_block(data);
    while (data->left && !data->failed) {
        struct method *method =
            VECTOR_PUSH(&decoder->methods, (struct method){cursor_varint(data)});

        method->name = cursor_text(data);
        method->file = cursor_text(data);
        method->lines = cursor_block(data);
    }
    for (const void *bytes;
         !decoder->table->failed && (bytes = cursor_take(&descriptions, sizeof(struct PcDesc)));) {
        struct PcDesc description;

        memcpy(&description, bytes, sizeof(description));
        if (description._pc_offset <= (int64_t)done)
            continue;
        source_table_add_span(decoder->table, describes_all ? done : description._pc_offset - 1U,
                              description._pc_offset,
                              add_scope(decoder, description._scope_decode_offset, 0));
        done = description._pc_offset;
    }
    if (!describes_all)
        decoder->table->caveat =
            "the JVM does not say which line or inlined method was running; "
            "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints has it do so";
    HASH_ITER (hh, decoder->known, known, next) {
        HASH_DEL(decoder->known, known);
        free(known);
    }
    free(decoder->methods.items);
}

static int compare_lines(const void *a, const void *b)
{
    const struct line *x = a, *y = b;

    return COMPARE(x->bci, y->bci) ?: COMPARE(x->place, y->place);
}

/* Offsets are those of bytecodes, plus one. The offset 0 stands for one that is not known. */
static void decode_interpreted(struct decoder *decoder, struct cursor *data)
{
    const char *file = cursor_text(data);
    struct cursor table = cursor_block(data);
    AUTO_VECTOR VECTOR(struct line) lines = {};

    for (struct line line = {}; take_line(&table, decoder->flags, &line) && line.bci >= 0;)
        VECTOR_PUSH(&lines, line);
    VECTOR_SORT(&lines, compare_lines);
    VECTOR_FOREACH (line, &lines) {
        uint64_t end = line + 1 < lines.items + lines.count ? line[1].bci + 1UL : UINT32_MAX;
        struct source_scope scope = {.file = file, .line = line->number};

        source_table_add_span(decoder->table, line->bci + 1UL, end,
                              source_table_add_scope(decoder->table, scope));
    }
}

void hotspot_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table)
{
    struct decoder decoder = {table, cursor_varint(data)};

    (symbol->class->kind == KIND_INTERPRETED ? decode_interpreted : decode_compiled)(&decoder,
                                                                                     data);
}
