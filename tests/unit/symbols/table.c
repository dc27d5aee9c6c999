#include "tests/unit/unit.h"

#include "symbols/table.h"

#define SPACE 20000
#define SIZE_LIMIT 24
#define STEPS 40000

/* The naive model: each address holds a copy of what covers it. */
struct cell {
    uint64_t start, size, time;
    int name; /* 0 for nothing */
    bool freed;
};

static void fill(struct cell *model, struct cell cell)
{
    for (uint64_t i = 0; i < cell.size; i++)
        model[cell.start + i] = cell;
}

static void model_clear(struct cell *model, const struct record *record, bool only_mark)
{
    for (uint64_t at = record->start; at < record->start + MAX(record->size, 1); at++) {
        struct cell cell = model[at];

        cell.freed = true;
        cell.name = only_mark ? cell.name : 0;
        if (model[at].name && cell.time <= record->time)
            fill(model, cell);
    }
}

static void model_load(struct cell *model, const struct record *record, int name)
{
    for (uint64_t i = 0; i < record->size; i++)
        if (model[record->start + i].name && model[record->start + i].time > record->time)
            return;
    model_clear(model, record, false);
    fill(model, (struct cell){record->start, record->size, record->time, name, false});
}

static void model_move(struct cell *model, struct record record)
{
    struct cell source = model[record.from];

    if (!source.name || source.freed || source.start != record.from) {
        model_clear(model, &record, false);
        return;
    }
    source.freed = true;
    fill(model, source);
    record.size = source.size;
    model_load(model, &record, source.name);
}

static void assert_same(const struct table *table, const struct cell *model)
{
    size_t count = 0, freed = 0;

    for (uint64_t at = 0; at < SPACE + SIZE_LIMIT; at++) {
        const struct range *range = table_find(table, at);

        assert_int_equal(range ? strtol(range->symbol->name, NULL, 10) : 0, model[at].name);
        if (!range)
            continue;
        assert_int_equal(range->start, model[at].start);
        assert_int_equal(range->size, model[at].size);
        assert_int_equal(!!(range->flags & RECORD_FREED), model[at].freed);
        count += at == range->start;
        freed += at == range->start && model[at].freed;
    }
    assert_int_equal(table->count, count);
    assert_int_equal(table->freed, freed);
}

static void step(struct table *table, struct cell *model, int number)
{
    struct record record = {.time = 1000 + 2UL * number,
                            .start = unit_random(SPACE),
                            .size = 1 + unit_random(SIZE_LIMIT - 1)};
    AUTO_FREE char *name = xprintf("%d", number);
    uint64_t choice = unit_random(10);

    if (choice < 6) {
        record.time -= choice == 0 ? 2 * unit_random(500) + 1 : 0; /* late, as from a rundown */
        record.symbol = unit_symbol(name);
        model_load(model, &record, number);
    } else if (choice < 8) {
        record.op = choice == 6 ? RECORD_UNLOAD : RECORD_WITHDRAW;
        model_clear(model, &record, record.op == RECORD_UNLOAD);
    } else {
        uint64_t at = unit_random(SPACE);

        record.op = RECORD_MOVE;
        record.from = model[at].name ? model[at].start : at;
        record.start += record.from == record.start;
        record.size = 0;
        model_move(model, record);
    }
    table_apply(table, &record);
    assert_int_equal(table_apply(table, &record), TABLE_UNCHANGED);
    symbol_unref(record.symbol);
}

TEST(table_and_its_copies_agree_with_a_naive_model_and_ignore_replays)
{
    static struct cell model[SPACE + SIZE_LIMIT], model_copy[SPACE + SIZE_LIMIT];
    CLEANUP(table_free) struct table table = {}, copy = {};

    for (int number = 1; number <= STEPS; number++) {
        step(&table, model, number);
        if (number % 500)
            continue;
        assert_same(&table, model);
        assert_same(&copy, model_copy);
        table_free(&copy);
        copy = table_copy(&table);
        memcpy(model_copy, model, sizeof(model));
    }
    assert_true(table.chunks.count > 10);
}

static enum table_change load(struct table *table, struct record record, const char *name)
{
    record.symbol = unit_symbol(name);

    enum table_change change = table_apply(table, &record);

    symbol_unref(record.symbol);
    return change;
}

TEST(table_tells_what_a_map_can_append)
{
    CLEANUP(table_free) struct table table = {};

    assert_int_equal(load(&table, (struct record){1, 16, 16}, "a"), TABLE_ADDED);
    assert_int_equal(load(&table, (struct record){2, 32, 16}, "b"), TABLE_ADDED);
    assert_int_equal(load(&table, (struct record){3, 32, 16}, "b"), TABLE_UPDATED);
    assert_int_equal(load(&table, (struct record){4, 31, 2}, "c"), TABLE_EVICTED);
    assert_int_equal(table.count, 1);
}

TEST(table_keeps_freed_code_freed_when_a_rundown_still_finds_it)
{
    CLEANUP(table_free) struct table table = {};

    load(&table, (struct record){1, 16, 16}, "a");
    load(&table, (struct record){1, 64, 16}, "b");
    table_apply(&table, &(struct record){2, 16, 16, .op = RECORD_UNLOAD});
    load(&table, (struct record){3, 16, 16, .flags = RECORD_RUNDOWN}, "a");
    assert_int_equal(table.freed, 1);
    table_prune(&table, 4);
    assert_null(table_find(&table, 16));
    assert_non_null(table_find(&table, 64));
}

TEST(table_refuses_impossible_ranges)
{
    CLEANUP(table_free) struct table table = {};

    load(&table, (struct record){1, 16, 0}, "empty");
    load(&table, (struct record){1, UINT64_MAX - 4, 16}, "wraps");
    load(&table, (struct record){1, 16, 1UL << 32}, "huge");
    assert_int_equal(table.count, 0);
}
