/* The list of records that a runtime appends to, while it decodes events or does a rundown. */
#pragma once

#include "symbols/record.h"

struct sink {
    record_list records;
    uint64_t time; /* of the records that follow */
    uint8_t flags;
    size_t bytes, bytes_max; /* past the limit, loads become withdrawals */
    size_t debug_bytes_max;  /* past this one, no debug data is wanted; 0 if nobody profiles */
    uint64_t skipped, refused;
};

/* A rundown calls this before each read of the target that its next records rest on. */
void sink_stamp(struct sink *sink);
/* A rundown should stop: nothing more is taken. */
bool sink_is_full(const struct sink *sink);

static inline bool sink_takes_debug_data(const struct sink *sink)
{
    return sink->bytes < sink->debug_bytes_max;
}

/* A load with no name, or with an impossible range, is skipped. */
void sink_load(struct sink *sink, uint64_t start, uint64_t size, const struct symbol_parts *parts);
/* If the latest record is a load at `start`, gives it that size and returns true. */
bool sink_resize_last(struct sink *sink, uint64_t start, uint32_t size);
/* Adds a load that another sink of the same rundown has taken. */
void sink_copy(struct sink *sink, const struct record *load);
/* The code that began at `from` keeps its name. `size` is 0 if it is not known. */
void sink_move(struct sink *sink, uint64_t from, uint64_t start, uint64_t size);
void sink_load_named(struct sink *sink, uint64_t start, uint64_t size,
                     const struct code_class *class, const char *name);
/* Frees only that method's code in the range. */
void sink_unload_method(struct sink *sink, uint64_t start, uint64_t size, uint64_t method_id);
void sink_unload(struct sink *sink, uint64_t start, uint64_t size);
/* Counts code that could not be named, and withdraws the names of its range, if it is known. */
void sink_skip(struct sink *sink, uint64_t start, uint64_t size);
/* Withdraws the names of a range that may have changed unseen. */
void sink_withdraw(struct sink *sink, uint64_t start, uint64_t size);
