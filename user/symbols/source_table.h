/*
 * Which source each instruction of one piece of code comes from: a line, in a function that may be
 * inlined into others. It is decoded in jitsym, from a symbol's details, for code that was sampled.
 */
#pragma once

#include "symbols/table.h"

#define SOURCE_DEPTH_MAX 256
#define SOURCE_SCOPES_MAX MIB

/*
 * A place in a function. Its texts lie in the symbol, and are as the target gave them: clean them
 * before showing them.
 */
struct source_scope {
    uint32_t caller;        /* the id of the place at which it is inlined, or 0 */
    const char *function;   /* NULL for the symbol's own */
    const char *file;       /* NULL if unknown */
    uint32_t line, column;  /* from 1; 0 if unknown */
    uint32_t script_length; /* in UTF-16 units, for a file that may have a source map; or 0 */
    uint32_t depth;         /* how many callers it has; source_table_add_scope() counts them */
};

struct source_span {
    uint32_t offset, size;
    uint32_t scope; /* the id of the innermost */
};

/* Set the size, and leave the rest zero. */
struct source_table {
    uint32_t size;                      /* of the code */
    VECTOR(struct source_scope) scopes; /* an id is an index plus one */
    VECTOR(struct source_span) spans;   /* by offset, without overlaps */
    /* A sentence for reports, if the runtime has described only a part of the code. */
    const char *caveat;
    bool has_inlined; /* some scope is of another function than the symbol's own */
    bool failed;      /* the data is damaged or past a limit, and nothing here is to be believed */
};

/* Fills in the table of a range. Free it afterwards. */
typedef void source_decoder(const struct range *code, struct source_table *ret);

void source_table_free(struct source_table *table);
/* Returns its id. Its caller must have been added before. */
uint32_t source_table_add_scope(struct source_table *table, struct source_scope scope);
/* Spans come by rising offset. One that is empty, beyond the code or of scope 0 is left out. */
void source_table_add_span(struct source_table *table, uint64_t offset, uint64_t end,
                           uint32_t scope);
/* Adds what a symbol's DETAIL_LINES and DETAIL_INLINES say. */
void source_table_add_details(struct source_table *table, const struct symbol *symbol);

/* NULL for the id 0. */
static inline const struct source_scope *source_table_scope(const struct source_table *table,
                                                            uint32_t id)
{
    return id ? &table->scopes.items[id - 1] : NULL;
}

/* The innermost scope of an instruction, or NULL. */
const struct source_scope *source_table_find(const struct source_table *table, uint32_t offset);

/* Fills an empty table with the lines of the symbol's own function alone. */
void source_table_outline(const struct source_table *table, struct source_table *ret);

/* From a scope, which may be NULL, to the outermost. */
#define SOURCE_SCOPE_FOREACH(item, table, innermost)          \
    for (const struct source_scope *item = (innermost); item; \
         item = source_table_scope(table, item->caller))
