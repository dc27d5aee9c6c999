#include "runtimes/sink.h"

#include "base/clock.h"

static void add(struct sink *sink, struct record record)
{
    record.time = sink->time;
    record.flags = sink->flags;
    sink->bytes += record_bytes(&record);
    VECTOR_PUSH(&sink->records, record);
}

void sink_stamp(struct sink *sink)
{
    sink->time = clock_now();
}

bool sink_is_full(const struct sink *sink)
{
    return sink->bytes >= sink->bytes_max;
}

void sink_load(struct sink *sink, uint64_t start, uint64_t size, const struct symbol_parts *parts)
{
    if (!start || !size || size > UINT32_MAX || start + size < start) {
        sink_skip(sink, 0, 0);
    } else if (!parts->name_length) {
        sink_skip(sink, start, size);
    } else if (sink_is_full(sink)) {
        sink->refused++;
        sink_withdraw(sink, start, size);
    } else {
        add(sink,
            (struct record){
                .op = RECORD_LOAD, .start = start, .size = size, .symbol = symbol_new(parts)});
    }
}

bool sink_resize_last(struct sink *sink, uint64_t start, uint32_t size)
{
    struct record *last =
        sink->records.count ? &sink->records.items[sink->records.count - 1] : NULL;

    if (!last || last->op != RECORD_LOAD || last->start != start)
        return false;
    last->size = size;
    return true;
}

void sink_copy(struct sink *sink, const struct record *load)
{
    sink->refused += sink_is_full(sink);
    if (sink_is_full(sink))
        return;
    sink->bytes += record_bytes(load);
    symbol_ref(VECTOR_PUSH(&sink->records, *load)->symbol);
}

void sink_move(struct sink *sink, uint64_t from, uint64_t start, uint64_t size)
{
    add(sink, (struct record){.op = RECORD_MOVE, .from = from, .start = start, .size = size});
}

void sink_load_named(struct sink *sink, uint64_t start, uint64_t size,
                     const struct code_class *class, const char *name)
{
    /* Many symbols can share one endless name, so no more is looked at than can be kept. */
    sink_load(
        sink, start, size,
        &(struct symbol_parts){class, name, .name_length = strnlen(name, 4UL * SYMBOL_TEXT_MAX)});
}

void sink_unload_method(struct sink *sink, uint64_t start, uint64_t size, uint64_t method_id)
{
    add(sink,
        (struct record){.op = RECORD_UNLOAD, .start = start, .size = size, .from = method_id});
}

void sink_unload(struct sink *sink, uint64_t start, uint64_t size)
{
    sink_unload_method(sink, start, size, 0);
}

void sink_skip(struct sink *sink, uint64_t start, uint64_t size)
{
    sink->skipped++;
    sink_withdraw(sink, start, size);
}

void sink_withdraw(struct sink *sink, uint64_t start, uint64_t size)
{
    /* What a rundown cannot read says nothing against a name that an event gave. */
    if (size && !(sink->flags & RECORD_RUNDOWN))
        add(sink, (struct record){.op = RECORD_WITHDRAW, .start = start, .size = size});
}
