/*
 * A sorted array of sorted chunks: dense in memory, and copied by sharing chunks, which makes a
 * fork or a snapshot cheap. No chunk is empty.
 */
#include "symbols/table.h"

#include "symbols/symbol_detail.h"

#define CHUNK_RANGES 63

struct table_chunk {
    uint32_t references, count;
    struct range ranges[CHUNK_RANGES];
};

/* `chunk` equals the number of chunks at the end of the table. */
struct position {
    size_t chunk, index;
};

static _Atomic size_t chunks_of_all;

static struct table_chunk *chunk_new(void)
{
    chunks_of_all++;
    return xmalloc(sizeof(struct table_chunk));
}

size_t table_bytes_of_all(void)
{
    return chunks_of_all * sizeof(struct table_chunk) + symbol_bytes_of_all();
}

static void chunk_unref(struct table_chunk *chunk)
{
    if (--chunk->references)
        return;
    for (size_t i = 0; i < chunk->count; i++)
        symbol_unref(chunk->ranges[i].symbol);
    chunks_of_all--;
    free(chunk);
}

void table_free(struct table *table)
{
    VECTOR_FOREACH (chunk, &table->chunks)
        chunk_unref(*chunk);
    free(table->chunks.items);
    *table = (struct table){};
}

struct table table_copy(const struct table *table)
{
    struct table copy = {.count = table->count,
                         .freed = table->freed,
                         .bytes = table->bytes,
                         .name_bytes = table->name_bytes};

    VECTOR_FOREACH (chunk, &table->chunks) {
        (*chunk)->references++;
        VECTOR_PUSH(&copy.chunks, *chunk);
    }
    return copy;
}

/* Where the first range that ends after `address` is. */
static struct position locate(const struct table *table, uint64_t address)
{
    struct position at = {};

    for (size_t high = table->chunks.count; at.chunk < high;) {
        size_t middle = (at.chunk + high) / 2;
        const struct table_chunk *chunk = table->chunks.items[middle];

        if (range_end(&chunk->ranges[chunk->count - 1]) > address)
            high = middle;
        else
            at.chunk = middle + 1;
    }
    if (at.chunk == table->chunks.count)
        return at;

    const struct table_chunk *chunk = table->chunks.items[at.chunk];

    for (size_t high = chunk->count; at.index < high;) {
        size_t middle = (at.index + high) / 2;

        if (range_end(&chunk->ranges[middle]) > address)
            high = middle;
        else
            at.index = middle + 1;
    }
    return at;
}

static const struct range *range_at(const struct table *table, struct position at)
{
    return at.chunk < table->chunks.count ? &table->chunks.items[at.chunk]->ranges[at.index] : NULL;
}

static void advance(const struct table *table, struct position *at)
{
    if (++at->index >= table->chunks.items[at->chunk]->count)
        *at = (struct position){.chunk = at->chunk + 1};
}

const struct range *table_next(const struct table *table, uint64_t address)
{
    return range_at(table, locate(table, address));
}

const struct range *table_find(const struct table *table, uint64_t address)
{
    const struct range *range = table_next(table, address);

    return range && range->start <= address ? range : NULL;
}

static struct table_chunk *writable_chunk(struct table *table, size_t index)
{
    struct table_chunk *chunk = table->chunks.items[index];

    if (chunk->references == 1)
        return chunk;
    chunk->references--;
    chunk = memcpy(chunk_new(), chunk, sizeof(*chunk));
    chunk->references = 1;
    for (size_t i = 0; i < chunk->count; i++)
        symbol_ref(chunk->ranges[i].symbol);
    return table->chunks.items[index] = chunk;
}

static struct table_chunk *add_chunk(struct table *table, size_t index)
{
    struct table_chunk *chunk = chunk_new();

    chunk->references = 1;
    chunk->count = 0;
    VECTOR_PUSH(&table->chunks, chunk);

    struct table_chunk **slot = &table->chunks.items[index];

    memmove(slot + 1, slot, (table->chunks.count - 1 - index) * sizeof(void *));
    return *slot = chunk;
}

static void count_range(struct table *table, const struct range *range, int sign)
{
    table->count += sign;
    table->freed += range->flags & RECORD_FREED ? sign : 0;
    table->bytes += sign * (sizeof(*range) + symbol_bytes(range->symbol));
    table->name_bytes += sign * (size_t)range->symbol->name_length;
}

/* Takes the range's reference to its symbol. */
static void insert(struct table *table, struct position at, const struct range *range)
{
    /* Code mostly arrives in rising order: growing the chunk on the left keeps chunks full. */
    if (at.index == 0 && at.chunk > 0 && table->chunks.items[at.chunk - 1]->count < CHUNK_RANGES)
        at = (struct position){at.chunk - 1, table->chunks.items[at.chunk - 1]->count};

    struct table_chunk *chunk = at.chunk == table->chunks.count ? add_chunk(table, at.chunk)
                                                                : writable_chunk(table, at.chunk);

    if (chunk->count == CHUNK_RANGES) {
        struct table_chunk *upper = add_chunk(table, at.chunk + 1);

        chunk->count = CHUNK_RANGES / 2;
        upper->count = CHUNK_RANGES - chunk->count;
        memcpy(upper->ranges, chunk->ranges + chunk->count, upper->count * sizeof(*range));
        if (at.index > chunk->count) {
            at.index -= chunk->count;
            chunk = upper;
        }
    }

    struct range *slot = &chunk->ranges[at.index];

    memmove(slot + 1, slot, (chunk->count++ - at.index) * sizeof(*slot));
    *slot = *range;
    count_range(table, range, 1);
}

/* Leaves `at` on the range that followed. */
static void erase(struct table *table, struct position *at)
{
    struct table_chunk *chunk = writable_chunk(table, at->chunk);
    struct range *range = &chunk->ranges[at->index];

    count_range(table, range, -1);
    symbol_unref(range->symbol);
    memmove(range, range + 1, (--chunk->count - at->index) * sizeof(*range));
    if (chunk->count == 0) {
        struct table_chunk **slot = &table->chunks.items[at->chunk];

        chunk_unref(chunk);
        memmove(slot, slot + 1, (--table->chunks.count - at->chunk) * sizeof(void *));
    } else if (at->index == chunk->count) {
        *at = (struct position){.chunk = at->chunk + 1};
    }
}

bool table_add_debug_data(struct table *table, const struct record *found)
{
    struct position at = locate(table, found->start);
    const struct range *old = range_at(table, at);

    if (!old || old->start != found->start || old->size != found->size || old->time > found->time ||
        old->flags & RECORD_FREED || !symbol_has_debug_data(found->symbol) ||
        symbol_has_debug_data(old->symbol) || !symbol_same_name(old->symbol, found->symbol))
        return false;

    struct range *range = &writable_chunk(table, at.chunk)->ranges[at.index];

    count_range(table, range, -1);
    symbol_unref(range->symbol);
    range->symbol = symbol_ref(found->symbol);
    count_range(table, range, 1);
    return true;
}

static enum table_change load(struct table *table, const struct record *record)
{
    struct position at = locate(table, record->start);
    uint64_t end = record_end(record);
    const struct range *old;

    if (record->size > UINT32_MAX || end - record->start != record->size)
        return TABLE_UNCHANGED;
    for (struct position p = at; (old = range_at(table, p)) && old->start < end; advance(table, &p))
        if (old->time > record->time)
            return TABLE_UNCHANGED;

    old = range_at(table, at);

    bool overlaps = old && old->start < end;
    bool same = old && old->start == record->start && old->size == record->size &&
                symbol_same_name(old->symbol, record->symbol);
    bool adds_stubs = same && !(old->flags & RECORD_FREED) &&
                      symbol_detail_find(record->symbol, DETAIL_STUBS).left >
                          symbol_detail_find(old->symbol, DETAIL_STUBS).left;

    if (same && record->flags & RECORD_RUNDOWN && table_add_debug_data(table, record))
        return TABLE_UPDATED;
    /* A probe fires before the runtime acts, so a rundown can still find what was just freed. */
    if (same && (old->time == record->time || (record->flags & RECORD_RUNDOWN && !adds_stubs)))
        return TABLE_UNCHANGED;

    struct range range = {record->start, record->time, symbol_ref(record->symbol), record->size,
                          record->flags};

    while ((old = range_at(table, at)) && old->start < end)
        erase(table, &at);
    insert(table, at, &range);
    return same ? TABLE_UPDATED : overlaps ? TABLE_EVICTED : TABLE_ADDED;
}

static enum table_change unload(struct table *table, const struct record *record)
{
    enum table_change change = TABLE_UNCHANGED;
    uint64_t end = record_end(record);
    const struct range *range;

    for (struct position at = locate(table, record->start);
         (range = range_at(table, at)) && range->start < end; advance(table, &at)) {
        if (range->time > record->time || range->flags & RECORD_FREED ||
            (record->from && record->from != range->symbol->method_id))
            continue;
        writable_chunk(table, at.chunk)->ranges[at.index].flags |= RECORD_FREED;
        table->freed++;
        change = TABLE_UPDATED;
    }
    return change;
}

/* Erases the ranges with all of `flags` that overlap the record and are no newer. */
static enum table_change withdraw(struct table *table, const struct record *record, uint32_t flags)
{
    struct position at = locate(table, record->start);
    enum table_change change = TABLE_UNCHANGED;
    uint64_t end = record_end(record);
    const struct range *range;

    while ((range = range_at(table, at)) && range->start < end) {
        if (range->time > record->time || (range->flags & flags) != flags) {
            advance(table, &at);
        } else {
            erase(table, &at);
            change = TABLE_EVICTED;
        }
    }
    return change;
}

static enum table_change move(struct table *table, const struct record *record)
{
    const struct range *source = table_find(table, record->from);
    const struct range *arrived = table_find(table, record->start);

    if (record->from == record->start || (arrived && arrived->time >= record->time))
        return TABLE_UNCHANGED;
    if (!source || source->start != record->from || source->flags & RECORD_FREED ||
        source->time >= record->time || (record->size && record->size != source->size))
        return withdraw(table, record, 0); /* code that we never knew has taken the range */

    struct record moved = range_as_record(source);

    moved.time = record->time;
    unload(table, &moved);
    moved.start = record->start;
    moved.flags = 0;
    return load(table, &moved) ?: TABLE_UPDATED;
}

enum table_change table_apply(struct table *table, const struct record *record)
{
    switch (record->op) {
    case RECORD_LOAD:
        return load(table, record);
    case RECORD_MOVE:
        return move(table, record);
    case RECORD_UNLOAD:
        return unload(table, record);
    default:
        return withdraw(table, record, 0);
    }
}

const struct range *table_arrive(struct table *table, const struct record *record)
{
    bool changed = table_apply(table, record) != TABLE_UNCHANGED;
    const struct range *range =
        changed && record->op <= RECORD_MOVE ? table_find(table, record->start) : NULL;

    return range && range->time == record->time ? range : NULL;
}

void table_prune(struct table *table, uint64_t time)
{
    withdraw(table, &(struct record){.time = time, .size = UINT64_MAX}, RECORD_FREED);
}

const struct range *table_chunk_ranges(const struct table_chunk *chunk, size_t *ret_count)
{
    *ret_count = chunk->count;
    return chunk->ranges;
}

void table_append_shared(struct table *table, const struct table *source, uint64_t start,
                         uint64_t end)
{
    if (table == source || table_next(table, start))
        return;
    for (size_t i = locate(source, start).chunk; i < source->chunks.count; i++) {
        struct table_chunk *chunk = source->chunks.items[i];
        const struct range *last = &chunk->ranges[chunk->count - 1];
        bool whole = chunk->ranges[0].start >= start && range_end(last) <= end;

        if (chunk->ranges[0].start >= end)
            break;
        if (whole)
            (*VECTOR_PUSH(&table->chunks, chunk))->references++;
        for (const struct range *range = chunk->ranges; range <= last; range++) {
            struct record record = range_as_record(range);

            if (whole)
                count_range(table, range, 1);
            else if (range->start >= start && range_end(range) <= end)
                load(table, &record);
        }
    }
}

void table_list_runtimes(const struct table *table, runtime_name_list *ret)
{
    const struct code_class *last = NULL;

    VECTOR_FOREACH (chunk, &table->chunks) {
        for (size_t i = 0; i < (*chunk)->count; i++) {
            const struct code_class *class = (*chunk)->ranges[i].symbol->class;
            bool listed = class == last;

            for (size_t j = 0; !listed && j < ret->count; j++)
                listed = strcmp(ret->items[j], class->runtime) == 0;
            if (!listed)
                VECTOR_PUSH(ret, class->runtime);
            last = class;
        }
    }
}
