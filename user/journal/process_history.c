#include "journal/process_history.h"

#include "base/clock.h"
#include "symbols/symbol_detail.h"

void history_free(struct process_history *history)
{
    table_free(&history->latest);
    table_free(&history->table);
    table_free(&history->inferred);
    record_list_free(&history->records);
    free(history->gaps.items);
    free(history->inferences.items);
    free(history);
}

/* Ends the reach back in time of the rundown loads that overlap a range. */
static void bound(struct process_history *history, struct table *open, uint64_t start,
                  uint64_t size, uint64_t time)
{
    const struct record cut = {.op = RECORD_WITHDRAW, .time = NEVER, .start = start, .size = size};

    for (const struct range *range = table_next(open, start);
         range && range->start < record_end(&cut); range = table_next(open, range_end(range)))
        VECTOR_PUSH(&history->inferences, (struct inference){time, range_as_record(range)});
    table_apply(open, &cut);
}

static int compare_inferences(const void *a, const void *b)
{
    return COMPARE(((const struct inference *)a)->since, ((const struct inference *)b)->since);
}

static bool is_same_code(const struct range *range, const struct record *load)
{
    return load->op == RECORD_LOAD && range->start == load->start && range->size == load->size &&
           symbol_same_name(range->symbol, load->symbol);
}

/*
 * Debug data is read a moment after profiling has begun. It holds from the code's load on, so it is
 * handed back to that load, through any moves.
 */
static void backdate_debug_data(struct process_history *history)
{
    CLEANUP(table_free) struct table later = {};

    for (size_t i = history->records.count; i--;) {
        struct record *record = &history->records.items[i];
        const struct range *found = table_find(&later, record->start);
        struct record earlier = {};

        if (found && is_same_code(found, record) && !symbol_has_debug_data(record->symbol)) {
            symbol_unref(record->symbol);
            record->symbol = symbol_ref(found->symbol);
        }
        if (found && record->op == RECORD_MOVE && found->start == record->start)
            earlier =
                (struct record){0, record->from, found->size, .symbol = symbol_ref(found->symbol)};
        else if (record->op == RECORD_LOAD && record->flags == RECORD_RUNDOWN &&
                 symbol_has_debug_data(record->symbol))
            earlier = (struct record){0, record->start, record->size,
                                      .symbol = symbol_ref(record->symbol)};
        table_apply(&later,
                    &(struct record){0, record->start, record->size, .op = RECORD_WITHDRAW});
        if (record->op == RECORD_MOVE)
            table_apply(&later,
                        &(struct record){0, record->from, record->size, .op = RECORD_WITHDRAW});
        if (earlier.symbol)
            table_apply(&later, &earlier);
        symbol_unref(earlier.symbol);
    }
    TABLE_FOREACH (range, &later)
        table_add_debug_data(&history->table, &(struct record){NEVER, range->start, range->size,
                                                               .symbol = range->symbol});
}

void history_prepare(struct process_history *history)
{
    CLEANUP(table_free) struct table open = {};

    record_list_sort(&history->records);
    backdate_debug_data(history);
    for (size_t i = history->records.count; i--;) {
        const struct record *record = &history->records.items[i];

        bound(history, &open, record->start, record->size, record->time);
        if (record->op == RECORD_MOVE)
            bound(history, &open, record->from, record->size, record->time);
        if (record->op == RECORD_LOAD && record->flags == RECORD_RUNDOWN)
            table_apply(&open, record);
    }
    bound(history, &open, 0, UINT64_MAX, history->id.start_time);
    VECTOR_SORT(&history->inferences, compare_inferences);
}

void history_advance(struct process_history *history, uint64_t time)
{
    history->now = time;
    while (history->records_done < history->records.count &&
           history->records.items[history->records_done].time <= time)
        table_apply(&history->table, &history->records.items[history->records_done++]);
    while (history->inferences_done < history->inferences.count &&
           history->inferences.items[history->inferences_done].since <= time) {
        const struct record *found = &history->inferences.items[history->inferences_done++].record;

        /* An earlier rundown may have found the same code, and a table keeps the first finding. */
        table_apply(&history->inferred, &(struct record){found->time, found->start, found->size,
                                                         .op = RECORD_WITHDRAW});
        table_apply(&history->inferred, found);
    }
}

void history_forget_before(struct process_history *history, uint64_t time)
{
    record_list *records = &history->records;
    size_t kept = 0;

    history_advance(history, time);
    for (size_t i = 0; i < records->count; i++) {
        if (i < history->records_done)
            symbol_unref(records->items[i].symbol);
        else
            records->items[kept++] = records->items[i];
    }
    records->count = kept;
    kept = 0;
    VECTOR_FOREACH (gap, &history->gaps)
        if (gap->until >= time)
            history->gaps.items[kept++] = *gap;
    history->gaps.count = kept;
    history->records_done = history->inferences_done = history->inferences.count = 0;
    table_free(&history->inferred);
    if (history->table.freed > history->table.count / 2) {
        table_prune(&history->table, NEVER);
        table_prune(&history->latest, NEVER);
    }
}

static bool is_in_gap(const struct process_history *history, uint64_t address)
{
    VECTOR_FOREACH (gap, &history->gaps)
        if (history->now >= gap->since && history->now <= gap->until && address >= gap->start &&
            address < gap->end)
            return true;
    return false;
}

const struct range *history_find(const struct process_history *history, uint64_t address)
{
    const struct range *range = table_find(&history->table, address);

    if (is_in_gap(history, address))
        return NULL;
    if (range && !(range->flags & RECORD_FREED))
        return range->time <= history->now ? range : NULL;
    range = table_find(&history->inferred, address);
    return range && range->time > history->now ? range : NULL;
}

struct table history_table(const struct process_history *history)
{
    const struct table *sources[] = {&history->table, &history->inferred};
    struct table table = {};

    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        TABLE_FOREACH (range, sources[i]) {
            const struct range *other = table_next(&table, range->start);
            struct record record = range_as_record(range);

            if (history_find(history, range->start) == range &&
                !(other && other->start < range_end(range)))
                table_apply(&table, &record);
        }
    }
    return table;
}

bool history_range_is_unchanged(const struct process_history *history, const struct range *range,
                                uint64_t time)
{
    const struct record *records = history->records.items;
    size_t first = VECTOR_PARTITION(record, &history->records, record->time <= range->time);

    for (size_t i = first; i < history->records.count && records[i].time <= time; i++) {
        if (records[i].flags & RECORD_RUNDOWN && is_same_code(range, &records[i]))
            continue;
        if ((records[i].start < range_end(range) && record_end(&records[i]) > range->start) ||
            (records[i].op == RECORD_MOVE && records[i].from == range->start))
            return false;
    }
    return true;
}
