/*
 * One process's code, by address. Ranges never overlap. Freed code stays, marked, until its range
 * is reused, because a profile is read after the fact.
 */
#pragma once

#include "symbols/record.h"

struct range {
    uint64_t start;
    uint64_t time; /* when the code came here, or was found here */
    struct symbol *symbol;
    uint32_t size;
    uint32_t flags; /* enum record_flags */
};

/* Zero is the empty table. */
struct table {
    VECTOR(struct table_chunk *) chunks;
    size_t count, freed; /* `count` includes `freed` */
    size_t bytes;
    size_t name_bytes;
};

/* What a record did, in the terms that a map file needs. */
enum table_change {
    TABLE_UNCHANGED, /* stale, replayed or about nothing */
    TABLE_UPDATED,   /* the same ranges with the same names */
    TABLE_ADDED,     /* one new range, at record->start, where there was none */
    TABLE_EVICTED,   /* some range is gone */
};

void table_free(struct table *table);
/* Cheap: the two share their storage until one changes. */
struct table table_copy(const struct table *table);
/*
 * Appends the source's ranges that lie within [start, end), sharing their storage as far as it can.
 * It does nothing if the table has a range beyond `start`.
 */
void table_append_shared(struct table *table, const struct table *source, uint64_t start,
                         uint64_t end);
/* A chunk is a run of ranges, and the unit that tables share. */
const struct range *table_chunk_ranges(const struct table_chunk *chunk, size_t *ret_count);
/* Of all tables and symbols in the program. What is shared counts once. */
size_t table_bytes_of_all(void);

/* A record never changes a range that is newer than itself, so replaying one does nothing. */
enum table_change table_apply(struct table *table, const struct record *record);
/* Applies a record, and returns the range that it brought, if it brought one. */
const struct range *table_arrive(struct table *table, const struct record *record);
/*
 * If the table has that code and lacks its debug data, takes the load's symbol and keeps the time.
 */
bool table_add_debug_data(struct table *table, const struct record *found);
/* Forgets the freed ranges that came before `time`. */
void table_prune(struct table *table, uint64_t time);

/* Results last until the table changes. Both may return a freed range. */
const struct range *table_find(const struct table *table, uint64_t address);
/* The first range that ends after `address`. */
const struct range *table_next(const struct table *table, uint64_t address);

typedef VECTOR(const char *) runtime_name_list;

/* Appends the name of each runtime that has code in the table, once. */
void table_list_runtimes(const struct table *table, runtime_name_list *ret);

#define TABLE_FOREACH(item, table)                              \
    for (const struct range *item = table_next(table, 0); item; \
         item = table_next(table, range_end(item)))

static inline uint64_t range_end(const struct range *range)
{
    return range->start + range->size;
}

/* The load that puts this range into another table. It borrows the symbol. */
static inline struct record range_as_record(const struct range *range)
{
    return (struct record){.op = RECORD_LOAD,
                           .time = range->time,
                           .start = range->start,
                           .size = range->size,
                           .symbol = range->symbol,
                           .flags = range->flags};
}
