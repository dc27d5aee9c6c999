/* The debug data of a .NET or Mono method, as jitsym reads it from a journal or an image. */
#include "fuzz.h"
#include "runtimes/runtime.h"

#define CODE_SIZE 4096

static void decode(const char *runtime, struct cursor data)
{
    CLEANUP(source_table_free) struct source_table table = {CODE_SIZE};
    const char *first = data.data, *last = data.data + data.left;
    uint64_t end = 0;

    runtime_find(runtime)->decode_debug_data(NULL, &data, &table);
    if (table.failed || data.failed)
        return;
    VECTOR_FOREACH (span, &table.spans) {
        const struct source_scope *scope = source_table_scope(&table, span->scope);

        REQUIRE(span->offset >= end && span->size && span->offset + span->size <= CODE_SIZE);
        REQUIRE(!scope->file || (scope->file >= first && strchr(scope->file, '\0') < last));
        end = span->offset + span->size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode("coreclr", (struct cursor){(const char *)data, size});
    decode("mono", (struct cursor){(const char *)data, size});
    return 0;
}
