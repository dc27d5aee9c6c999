#include "runtimes/cpython/calls.h"

void cpython_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table)
{
    struct cursor texts = cursor_block(data);
    struct cursor scopes = cursor_block(data);
    AUTO_VECTOR VECTOR(struct source_scope) functions = {};

    while (texts.left && !texts.failed) {
        const char *name = cursor_text(&texts);

        VECTOR_PUSH(&functions,
                    (struct source_scope){.function = name, .file = cursor_text(&texts)});
    }
    while (scopes.left && !table->failed) {
        uint32_t caller = cursor_varint(&scopes);
        uint64_t index = cursor_varint(&scopes);
        uint32_t line = cursor_varint(&scopes);

        table->failed = texts.failed || scopes.failed || index >= functions.count;
        if (!table->failed)
            source_table_add_scope(
                table, (struct source_scope){
                           caller, caller || index ? functions.items[index].function : NULL,
                           functions.items[index].file, line});
    }
    while (data->left && !data->failed) {
        uint32_t offset = cursor_varint(data);
        uint64_t end = offset + (uint64_t)(uint32_t)cursor_varint(data);

        source_table_add_span(table, offset, end, cursor_varint(data));
    }
}
