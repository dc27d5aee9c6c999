#include "profile/views/stand_ins.h"

#include <uthash.h>

#include "symbols/symbol_detail.h"

#define INLINED_SUFFIX " (inlined)" /* as perf marks those that it finds */

struct stand_in {
    const char *function;
    uint64_t place;
    span_list lines; /* from the offset 1; the offset 0 is for a line that is not known */
    UT_hash_handle hh;
};

struct placed_scope {
    const struct source_scope *scope;
    uint64_t offset;
    UT_hash_handle hh;
};

void stand_ins_free(struct stand_ins *set)
{
    struct stand_in *stand_in, *next_stand_in;
    struct placed_scope *placed, *next_placed;

    HASH_ITER (hh, set->by_function, stand_in, next_stand_in) {
        HASH_DEL(set->by_function, stand_in);
        free(stand_in->lines.items);
        free(stand_in);
    }
    HASH_ITER (hh, set->by_scope, placed, next_placed) {
        HASH_DEL(set->by_scope, placed);
        free(placed);
    }
}

static uint32_t find_or_add_line(span_list *lines, const struct source_scope *scope)
{
    if (!scope->file)
        return 0;
    VECTOR_FOREACH (line, lines)
        if (line->number == scope->line && strcmp(line->text, scope->file) == 0)
            return line->offset;
    if (lines->count + 1 == STAND_IN_SIZE)
        return 0;

    const struct span line = {lines->count + 1, 1, scope->line, scope->file};

    return VECTOR_PUSH(lines, line)->offset;
}

uint64_t stand_ins_place(struct stand_ins *set, const struct source_scope *scope, uint64_t *end)
{
    struct placed_scope *placed;
    struct stand_in *stand_in;

    HASH_FIND_PTR(set->by_scope, &scope, placed);
    if (placed)
        return placed->offset;
    HASH_FIND_STR(set->by_function, scope->function, stand_in);
    if (!stand_in) {
        stand_in = NEW(struct stand_in);
        *stand_in = (struct stand_in){scope->function, *end};
        HASH_ADD_KEYPTR(hh, set->by_function, scope->function, strlen(scope->function), stand_in);
        *end += STAND_IN_SIZE;
    }
    placed = NEW(struct placed_scope);
    *placed =
        (struct placed_scope){scope, stand_in->place + find_or_add_line(&stand_in->lines, scope)};
    HASH_ADD_PTR(set->by_scope, scope, placed);
    return placed->offset;
}

void stand_ins_add_places(const struct stand_ins *set, struct table *places)
{
    static const struct code_class class = {"", "", KIND_STUB};

    for (const struct stand_in *stand_in = set->by_function; stand_in;
         stand_in = stand_in->hh.next) {
        AUTO_FREE char *name = xprintf("%s" INLINED_SUFFIX, stand_in->function);
        AUTO_BUFFER struct buffer details = {};

        symbol_detail_add_spans(&details, DETAIL_LINES, &stand_in->lines);

        struct symbol *symbol = symbol_new(
            &(struct symbol_parts){&class, name, .name_length = strlen(name),
                                   .details = details.data, .details_size = details.size});

        table_apply(places, &(struct record){.op = RECORD_LOAD,
                                             .start = stand_in->place,
                                             .size = STAND_IN_SIZE,
                                             .symbol = symbol});
        symbol_unref(symbol);
    }
}
