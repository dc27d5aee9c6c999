#include "symbols/symbol_detail.h"

void symbol_detail_add(struct buffer *details, enum detail_type type, const void *data, size_t size)
{
    if (size == 0)
        return;
    buffer_add_varint(details, type);
    buffer_add_block(details, data, size);
}

void symbol_detail_add_spans(struct buffer *details, enum detail_type type, const span_list *spans)
{
    AUTO_BUFFER struct buffer bytes = {};
    struct span last = {};

    VECTOR_FOREACH (span, spans) {
        buffer_add_difference(&bytes, span->offset, (uint64_t)last.offset + last.size);
        buffer_add_varint(&bytes, span->size);
        buffer_add_difference(&bytes, span->number, last.number);
        buffer_add_text(&bytes, span->text ?: "");
        buffer_add(&bytes, "", 1);
        last = *span;
    }
    symbol_detail_add(details, type, bytes.data, bytes.size);
}

struct cursor symbol_detail_find(const struct symbol *symbol, enum detail_type type)
{
    struct cursor all = symbol_details(symbol);

    while (all.left && !all.failed) {
        uint64_t found = cursor_varint(&all);
        struct cursor content = cursor_block(&all);

        if (found == type && !all.failed)
            return content;
    }
    return (struct cursor){};
}

bool symbol_detail_read(const struct symbol *symbol, enum detail_type type, void *ret, size_t size)
{
    struct cursor detail = symbol_detail_find(symbol, type);

    if (detail.left != size)
        return false;
    memcpy(ret, detail.data, size);
    return true;
}

bool span_next(struct cursor *spans, struct span *span)
{
    if (!spans->left)
        return false;
    span->offset = cursor_difference(spans, (uint64_t)span->offset + span->size);
    span->size = cursor_varint(spans);
    span->number = cursor_difference(spans, span->number);
    span->text = cursor_text(spans);
    return !spans->failed;
}

bool span_find(const struct symbol *symbol, enum detail_type type, uint32_t offset,
               struct span *ret)
{
    struct cursor spans = symbol_detail_find(symbol, type);

    for (struct span span = {}; span_next(&spans, &span);) {
        if (span_holds(&span, offset)) {
            *ret = span;
            return true;
        }
    }
    return false;
}
