#include "journal/batch.h"

#include <errno.h>

#define TABLE_BATCH_BYTES (256 * KIB)
#define OP_BITS 4

enum column {
    COLUMN_OP,
    COLUMN_TIME,
    COLUMN_START,
    COLUMN_SIZE,
    COLUMN_CLASS,
    COLUMN_METHOD,
    COLUMN_NUMBERS,
    COLUMN_TEXT,
    COLUMN_DETAILS,
    COLUMNS,
};

/* What the next record's numbers are relative to. */
struct context {
    uint64_t time, end, method_id;
    VECTOR(const struct code_class *) classes;
};

static void context_free(struct context *context)
{
    free(context->classes.items);
}

static void add_text(struct buffer *column, const char *text)
{
    buffer_add(column, text, strlen(text) + 1);
}

static void encode_class(struct context *context, const struct code_class *class,
                         struct buffer *column)
{
    size_t index = 0;

    while (index < context->classes.count && context->classes.items[index] != class)
        index++;
    buffer_add_varint(column, index);
    if (index < context->classes.count)
        return;
    VECTOR_PUSH(&context->classes, class);
    buffer_add_varint(column, class->kind);
    add_text(column, class->runtime);
    add_text(column, class->tier);
}

static void encode_symbol(struct context *context, const struct symbol *symbol,
                          struct buffer columns[COLUMNS])
{
    struct cursor details = symbol_details(symbol);

    encode_class(context, symbol->class, &columns[COLUMN_CLASS]);
    buffer_add_difference(&columns[COLUMN_METHOD], symbol->method_id, context->method_id);
    context->method_id = symbol->method_id;
    buffer_add_varint(&columns[COLUMN_NUMBERS], symbol->line);
    buffer_add_varint(&columns[COLUMN_NUMBERS], symbol->column);
    buffer_add_varint(&columns[COLUMN_NUMBERS], symbol->frame_size);
    buffer_add_varint(&columns[COLUMN_NUMBERS], details.left);
    add_text(&columns[COLUMN_TEXT], symbol->name);
    add_text(&columns[COLUMN_TEXT], symbol_file(symbol));
    buffer_add(&columns[COLUMN_DETAILS], details.data, details.left);
}

void batch_encode(const struct record *records, size_t count, struct buffer *out)
{
    CLEANUP(context_free) struct context context = {};
    struct buffer columns[COLUMNS] = {};

    for (size_t i = 0; i < count; i++) {
        const struct record *record = &records[i];

        buffer_add_varint(&columns[COLUMN_OP], record->op | record->flags << OP_BITS);
        buffer_add_difference(&columns[COLUMN_TIME], record->time, context.time);
        buffer_add_difference(&columns[COLUMN_START], record->start, context.end);
        buffer_add_varint(&columns[COLUMN_SIZE], record->size);
        context.time = record->time;
        context.end = record->start + record->size;
        if (record->op == RECORD_MOVE)
            buffer_add_difference(&columns[COLUMN_START], record->from, record->start);
        if (record->op == RECORD_UNLOAD)
            buffer_add_varint(&columns[COLUMN_METHOD], record->from);
        if (record->op == RECORD_LOAD)
            encode_symbol(&context, record->symbol, columns);
    }
    for (int i = 0; i < COLUMNS; i++) {
        buffer_add_varint(out, columns[i].size);
        buffer_add(out, columns[i].data, columns[i].size);
        buffer_free(&columns[i]);
    }
}

bool batch_encode_table(const struct table *table, uint64_t *address, struct buffer *out)
{
    AUTO_VECTOR record_list borrowed = {};
    const struct range *range;

    for (size_t bytes = 0; bytes < TABLE_BATCH_BYTES && (range = table_next(table, *address));) {
        VECTOR_PUSH(&borrowed, range_as_record(range));
        bytes += symbol_bytes(range->symbol);
        *address = range_end(range);
    }
    if (borrowed.count)
        batch_encode(borrowed.items, borrowed.count, out);
    return borrowed.count > 0;
}

static const struct code_class *decode_class(struct context *context, struct cursor *column)
{
    uint64_t index = cursor_varint(column);

    if (index != context->classes.count)
        return index < context->classes.count ? context->classes.items[index] : NULL;

    uint64_t kind = cursor_varint(column);
    const char *runtime = cursor_text(column), *tier = cursor_text(column);

    if (column->failed || kind >= KIND_COUNT || !code_class_word_is_valid(runtime) ||
        !code_class_word_is_valid(tier))
        return NULL;
    return *VECTOR_PUSH(&context->classes,
                        code_class_intern(&(struct code_class){runtime, tier, kind}));
}

static struct symbol *decode_symbol(struct context *context, struct cursor columns[COLUMNS])
{
    struct symbol_parts parts = {.class = decode_class(context, &columns[COLUMN_CLASS])};

    context->method_id = cursor_difference(&columns[COLUMN_METHOD], context->method_id);
    parts.method_id = context->method_id;
    parts.line = cursor_varint(&columns[COLUMN_NUMBERS]);
    parts.column = cursor_varint(&columns[COLUMN_NUMBERS]);
    parts.frame_size = cursor_varint(&columns[COLUMN_NUMBERS]);
    parts.details_size = cursor_varint(&columns[COLUMN_NUMBERS]);
    parts.details = cursor_take(&columns[COLUMN_DETAILS], parts.details_size);
    parts.name = cursor_text(&columns[COLUMN_TEXT]);
    parts.file = cursor_text(&columns[COLUMN_TEXT]);
    parts.name_length = strlen(parts.name);
    parts.file_length = strlen(parts.file);
    return parts.class && !columns[COLUMN_DETAILS].failed ? symbol_new(&parts) : NULL;
}

static bool decode_record(struct context *context, struct cursor columns[COLUMNS],
                          struct record *record)
{
    uint64_t op = cursor_varint(&columns[COLUMN_OP]);
    bool whole = true;

    record->op = op & ((1 << OP_BITS) - 1);
    record->flags = op >> OP_BITS;
    record->time = context->time = cursor_difference(&columns[COLUMN_TIME], context->time);
    record->start = cursor_difference(&columns[COLUMN_START], context->end);
    record->size = cursor_varint(&columns[COLUMN_SIZE]);
    context->end = record->start + record->size;
    if (record->op == RECORD_MOVE)
        record->from = cursor_difference(&columns[COLUMN_START], record->start);
    if (record->op == RECORD_UNLOAD)
        record->from = cursor_varint(&columns[COLUMN_METHOD]);
    if (record->op == RECORD_LOAD)
        whole = (record->symbol = decode_symbol(context, columns));
    for (int i = 0; i < COLUMNS; i++)
        whole &= !columns[i].failed;
    return whole && record->op < RECORD_OP_COUNT;
}

int batch_decode(struct cursor *input, record_list *records)
{
    CLEANUP(context_free) struct context context = {};
    struct cursor columns[COLUMNS];
    size_t before = records->count;

    for (int i = 0; i < COLUMNS; i++)
        columns[i] = cursor_block(input);

    bool whole = !input->failed;

    while (whole && columns[COLUMN_OP].left)
        whole = decode_record(&context, columns, VECTOR_PUSH(records, (struct record){}));
    while (!whole && records->count > before)
        symbol_unref(records->items[--records->count].symbol);
    return whole ? 0 : -EBADMSG;
}
