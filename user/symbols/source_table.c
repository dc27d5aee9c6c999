#include "symbols/source_table.h"

#include "symbols/symbol_detail.h"

void source_table_free(struct source_table *table)
{
    free(table->scopes.items);
    free(table->spans.items);
    *table = (struct source_table){table->size};
}

uint32_t source_table_add_scope(struct source_table *table, struct source_scope scope)
{
    table->failed |= scope.caller > table->scopes.count || table->scopes.count == SOURCE_SCOPES_MAX;
    if (table->failed)
        return 0;
    scope.depth = scope.caller ? source_table_scope(table, scope.caller)->depth + 1 : 0;
    table->failed = scope.depth >= SOURCE_DEPTH_MAX;
    if (!scope.line || !scope.file || !scope.file[0]) {
        scope.file = NULL;
        scope.line = scope.column = 0;
    }
    if (scope.caller && !scope.function)
        scope.function = "[unknown]";
    table->has_inlined |= scope.function != NULL;
    VECTOR_PUSH(&table->scopes, scope);
    return table->scopes.count;
}

void source_table_add_span(struct source_table *table, uint64_t offset, uint64_t end,
                           uint32_t scope)
{
    struct source_span *last =
        table->spans.count ? &table->spans.items[table->spans.count - 1] : &(struct source_span){};
    uint64_t done = last->offset + last->size;

    end = MIN(end, table->size);
    if (offset >= end || !scope)
        return;
    table->failed |= offset < done || scope > table->scopes.count;
    if (table->failed)
        return;
    if (last->scope == scope && offset == done)
        last->size = end - last->offset;
    else
        VECTOR_PUSH(&table->spans, (struct source_span){offset, end - offset, scope});
}

const struct source_scope *source_table_find(const struct source_table *table, uint32_t offset)
{
    size_t i = VECTOR_PARTITION(span, &table->spans, span->offset + span->size <= offset);

    return i < table->spans.count && table->spans.items[i].offset <= offset
               ? source_table_scope(table, table->spans.items[i].scope)
               : NULL;
}

void source_table_outline(const struct source_table *table, struct source_table *ret)
{
    const struct source_scope *last = NULL;

    *ret = (struct source_table){table->size};
    VECTOR_FOREACH (span, &table->spans) {
        const struct source_scope *outermost = source_table_scope(table, span->scope);

        while (outermost->caller)
            outermost = source_table_scope(table, outermost->caller);
        if (outermost->function)
            continue;
        if (outermost != last)
            source_table_add_scope(ret, *outermost);
        source_table_add_span(ret, span->offset, span->offset + span->size, ret->scopes.count);
        last = outermost;
    }
}

/* The spans of details may overlap, so the code is cut into pieces wherever one begins or ends. */
struct piece {
    uint64_t offset;
    struct source_scope innermost;
};

struct pieces {
    VECTOR(struct piece) list; /* the last one is only an end */
    size_t visits;
};

static int compare_pieces(const void *a, const void *b)
{
    return COMPARE(((const struct piece *)a)->offset, ((const struct piece *)b)->offset);
}

static void cut_at_spans(struct pieces *pieces, struct cursor spans)
{
    for (struct span span = {}; span_next(&spans, &span);) {
        VECTOR_PUSH(&pieces->list, (struct piece){span.offset});
        VECTOR_PUSH(&pieces->list, (struct piece){(uint64_t)span.offset + span.size});
    }
}

#define PIECE_FOREACH(item, pieces, span)                                                        \
    for (struct piece *item = (pieces)->list.items +                                             \
                              VECTOR_PARTITION(at, &(pieces)->list, at->offset < (span).offset); \
         item->offset - (span).offset < (span).size && (pieces)->visits++ < SOURCE_SCOPES_MAX;   \
         item++)

void source_table_add_details(struct source_table *table, const struct symbol *symbol)
{
    struct cursor inlines = symbol_detail_find(symbol, DETAIL_INLINES);
    struct cursor lines = symbol_detail_find(symbol, DETAIL_LINES);
    struct pieces pieces = {};

    cut_at_spans(&pieces, inlines);
    cut_at_spans(&pieces, lines);
    if (!pieces.list.items)
        return;
    VECTOR_SORT(&pieces.list, compare_pieces);
    /* They come outermost first, and do not say from which line each was called. */
    for (struct span span = {}; span_next(&inlines, &span);)
        PIECE_FOREACH (piece, &pieces, span)
            if (piece->innermost.depth + 1 == span.number)
                piece->innermost =
                    (struct source_scope){source_table_add_scope(table, piece->innermost),
                                          span.text, .depth = span.number};
    /* The first line that holds an instruction counts. */
    for (struct span span = {}; span_next(&lines, &span);) {
        PIECE_FOREACH (piece, &pieces, span) {
            if (!piece->innermost.line && span.number <= UINT32_MAX) {
                piece->innermost.file = span.text[0] ? span.text : symbol_file(symbol);
                piece->innermost.line = span.number;
            }
        }
    }
    for (size_t i = 0; i + 1 < pieces.list.count; i++) {
        const struct piece *piece = &pieces.list.items[i];

        if (piece->offset < piece[1].offset && (piece->innermost.line || piece->innermost.caller))
            source_table_add_span(table, piece->offset, piece[1].offset,
                                  source_table_add_scope(table, piece->innermost));
    }
    table->failed |= pieces.visits > SOURCE_SCOPES_MAX;
    free(pieces.list.items);
}
