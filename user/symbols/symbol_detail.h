/*
 * What a symbol carries beyond its name. Each detail has a type and a length, so a reader can skip
 * those that it does not know.
 */
#pragma once

#include "symbols/symbol.h"

/* The numbers are stored in journals. */
enum detail_type {
    DETAIL_FACTS = 1,  /* a JSON object, whose members `symbols --json` shows */
    DETAIL_LINES,      /* spans of a line, and of a file unless it is the symbol's own */
    DETAIL_INLINES,    /* spans of a depth from 1 and a name; they nest, outermost first */
    DETAIL_PARTS,      /* spans of an index and a name, such as a trace's micro-ops */
    DETAIL_IL_OFFSETS, /* spans of an offset into the method's intermediate code */
    DETAIL_FRAME,      /* what the runtime's own unwind() needs to know */
    DETAIL_STUBS, /* spans of a name, in code that a map shows as one and that holds many stubs */
    DETAIL_CALL_FRAME, /* an .eh_frame for this code alone, as if it began at address 0 */
    DETAIL_DEBUG_DATA, /* the runtime's own tables of lines and inlined calls, which it decodes */
};

/* A stretch of a symbol's code. */
struct span {
    uint32_t offset, size;
    uint64_t number;
    const char *text; /* as the target gave it: clean it before showing it */
};

typedef VECTOR(struct span) span_list;

/* These build symbol_parts.details. They add nothing for empty content. */
void symbol_detail_add(struct buffer *details, enum detail_type type, const void *data,
                       size_t size);
/* A span's text may be NULL. */
void symbol_detail_add_spans(struct buffer *details, enum detail_type type, const span_list *spans);

/* Empty if the symbol has none of this type. */
struct cursor symbol_detail_find(const struct symbol *symbol, enum detail_type type);
/* Copies a detail of exactly that size. Otherwise returns false, and leaves `ret` alone. */
bool symbol_detail_read(const struct symbol *symbol, enum detail_type type, void *ret, size_t size);
/* `span` starts as zero, and holds the previous one after that. */
bool span_next(struct cursor *spans, struct span *span);
/* The first that holds `offset`. */
bool span_find(const struct symbol *symbol, enum detail_type type, uint32_t offset,
               struct span *ret);

static inline bool symbol_has_debug_data(const struct symbol *symbol)
{
    return symbol_detail_find(symbol, DETAIL_DEBUG_DATA).left;
}

static inline bool span_holds(const struct span *span, uint32_t offset)
{
    return offset >= span->offset && offset - span->offset < span->size;
}
