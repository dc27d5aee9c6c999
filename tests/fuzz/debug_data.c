/* A symbol's debug data, as jitsym reads it from a journal or an image and writes it as DWARF. */
#include "formats/dwarf_sources.h"
#include "fuzz.h"
#include "runtimes/sources.h"
#include "symbols/symbol_detail.h"

#define CODE_SIZE 4096

static void check(const struct range *code)
{
    const struct cursor details = symbol_details(code->symbol);
    CLEANUP(source_table_free) struct source_table table;
    uint64_t end = 0;

    sources_decode(code, &table);
    VECTOR_FOREACH (span, &table.spans) {
        REQUIRE(span->offset >= end && span->size && span->offset + span->size <= CODE_SIZE);
        end = span->offset + span->size;
        SOURCE_SCOPE_FOREACH (scope, &table, source_table_scope(&table, span->scope)) {
            REQUIRE(!scope->caller || scope->function);
            REQUIRE(!scope->file || (scope->file > code->symbol->name &&
                                     strchr(scope->file, '\0') < details.data + details.left));
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const enum code_kind kinds[] = {KIND_FUNCTION, KIND_INTERPRETED};
    AUTO_BUFFER struct buffer details = {};

    symbol_detail_add(&details, DETAIL_DEBUG_DATA, data, size);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        const struct code_class class = {getenv("RUNTIME"), "", kinds[i]};
        struct symbol *symbol = symbol_new(
            &(struct symbol_parts){&class, "name", "file", strlen("name"), strlen("file"),
                                   .details = details.data, .details_size = details.size});
        AUTO_BUFFER struct buffer info = {}, abbreviations = {}, lines = {};
        CLEANUP(table_free) struct table places = {};

        table_apply(&places, &(struct record){.op = RECORD_LOAD,
                                              .start = CODE_SIZE,
                                              .size = CODE_SIZE,
                                              .symbol = symbol});
        check(table_find(&places, CODE_SIZE));
        dwarf_sources_encode(&places, 3UL * CODE_SIZE, sources_decode,
                             &(struct dwarf_sections){&info, &abbreviations, &lines});
        symbol_unref(symbol);
    }
    return 0;
}
