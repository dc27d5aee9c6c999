#include "profile/compilations.h"

int compilations_compare(const void *a, const void *b)
{
    const struct symbol *x = ((const struct record *)a)->symbol;
    const struct symbol *y = ((const struct record *)b)->symbol;

    return COMPARE(x->method_id, y->method_id)
               ?: strcmp(x->name, y->name) ?: strcmp(x->class->tier, y->class->tier);
}

size_t compilations_count_alike(const record_list *sorted, size_t first)
{
    size_t end = first;

    while (end < sorted->count &&
           compilations_compare(&sorted->items[first], &sorted->items[end]) == 0)
        end++;
    return end - first;
}

/* Without an id, code of one name may be that of many functions. */
static bool is_compilation(const struct record *record)
{
    return record->op == RECORD_LOAD && !(record->flags & RECORD_RUNDOWN) &&
           record->symbol->class->kind == KIND_FUNCTION && record->symbol->method_id;
}

void compilations_of_history(const struct process_history *history, uint64_t clock_offset,
                             record_list *loads)
{
    AUTO_VECTOR record_list all = {}; /* which holds no references */

    VECTOR_FOREACH (record, &history->records)
        if (is_compilation(record))
            VECTOR_PUSH(&all, *record);
    VECTOR_SORT(&all, compilations_compare);
    for (size_t first = 0, end; first < all.count; first = end) {
        const struct symbol *symbol = all.items[first].symbol;

        end = first + compilations_count_alike(&all, first);
        for (size_t i = first; end - first >= REPEATED_MIN && i < end; i++)
            VECTOR_PUSH(loads, (struct record){all.items[i].time + clock_offset,
                                               .symbol = symbol_new(&(struct symbol_parts){
                                                   symbol->class, symbol->name,
                                                   .name_length = symbol->name_length,
                                                   .method_id = symbol->method_id})});
    }
}

void compilations_of_image(const struct table *image, record_list *loads)
{
    for (const struct range *range = table_next(image, COMPILATIONS_START); range;
         range = table_next(image, range_end(range)))
        VECTOR_PUSH(loads, (struct record){range->time, .symbol = symbol_ref(range->symbol)});
}

void compilations_add_to_image(const record_list *loads, struct table *image)
{
    for (size_t i = 0; i < loads->count; i++)
        table_apply(image, &(struct record){loads->items[i].time, COMPILATIONS_START + i, 1,
                                            .symbol = loads->items[i].symbol});
}
