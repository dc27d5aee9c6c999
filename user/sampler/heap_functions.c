#include "sampler/heap_functions.h"

#include "base/hash.h"
#include "formats/perf_maker.h"
#include "journal/batch.h"
#include "runtimes/runtime.h"

#define FUNCTIONS_KEPT 32768
#define POSITIONS_MAX (16 * MIB)

struct heap_function {
    struct function_key {
        uint64_t process, address, identity;
    } key;
    uint64_t start, size; /* a size of 0 hides its frames */
    UT_hash_handle hh;
};

void heap_functions_free(struct heap_functions *set)
{
    HASH_FREE(set->functions, function);
    memset(set->unknown, 0, sizeof(set->unknown));
    set->used = 0;
}

void heap_functions_trim(struct heap_functions *set)
{
    if (HASH_COUNT(set->functions) > FUNCTIONS_KEPT)
        heap_functions_free(set);
}

/* Takes the symbol. Returns its start. */
static uint64_t add_function(struct heap_functions *set, struct perf_origin sample,
                             struct symbol *symbol, uint32_t size, struct buffer *out)
{
    struct record load = {0, HEAP_FUNCTION_BIT + set->used, size, .symbol = symbol};
    AUTO_BUFFER struct buffer batch = {};

    batch_encode(&load, 1, &batch);
    perf_make_attachments(set->attr, sample, ATTACHMENT_FUNCTION, buffer_cursor(&batch), out);
    symbol_unref(symbol);
    set->used += size;
    return load.start;
}

static uint64_t place_unknown(struct heap_functions *set, const struct heap_reader *reader,
                              struct perf_origin sample, struct buffer *out)
{
    const struct symbol_parts parts = {reader->class, UNKNOWN_FUNCTION,
                                       .name_length = strlen(UNKNOWN_FUNCTION)};
    uint64_t *start = &set->unknown[reader->id];

    return *start = *start ?: add_function(set, sample, symbol_new(&parts), 1, out);
}

static struct heap_function *find_function(const struct heap_functions *set,
                                           struct function_key key)
{
    struct heap_function *function;

    HASH_FIND(hh, set->functions, &key, sizeof(key), function);
    return function;
}

/* Returns the address that stands for the frame's function and position, or 0 to hide it. */
static uint64_t place(struct heap_functions *set, struct found_process *process,
                      const struct heap_frame *frame, struct perf_origin sample, struct buffer *out)
{
    struct instance *instance = &process->instances[frame->runtime];
    const struct heap_reader *reader = instance->build->runtime->heap_reader;
    struct function_key key = {process->since, frame->function, frame->identity};
    struct heap_function *function = find_function(set, key);
    uint32_t size;

    if (!function) {
        struct symbol *symbol = frame->identity ? reader->describe(instance, frame, &size) : NULL;

        if (!symbol)
            return place_unknown(set, reader, sample, out);
        function = NEW(struct heap_function);
        *function = (struct heap_function){key, .size = MIN(size, POSITIONS_MAX)};
        function->start = add_function(set, sample, symbol, MAX(function->size, 1), out);
        HASH_ADD(hh, set->functions, key, sizeof(key), function);
    }
    if (!function->size)
        return 0;
    return function->start + (frame->position < function->size ? frame->position : 0);
}

static int compare_slots(const void *a, const void *b)
{
    return COMPARE(((const struct interpreted_frame *)a)->slot,
                   ((const struct interpreted_frame *)b)->slot);
}

void heap_functions_resolve(struct heap_functions *set, struct perf_origin sample,
                            const struct heap_frame *frames, size_t count,
                            interpreted_frame_list *ret, struct buffer *out)
{
    struct found_process *process = found_runtimes_of(set->runtimes, sample.pid);
    size_t placed = ret->count = 0;

    for (const struct heap_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->runtime >= HEAP_RUNTIMES || !process->instances[frame->runtime].build ||
            !process->instances[frame->runtime].build->runtime->heap_reader->describe)
            continue;

        uint64_t address = frame->function ? place(set, process, frame, sample, out) : 0;

        if (address)
            VECTOR_PUSH(ret, (struct interpreted_frame){.address = address});
        for (; frame->slot && placed < ret->count; placed++)
            ret->items[placed].slot = frame->slot;
    }
    ret->count = placed;
    /* Interpreters may call each other. Those of one slot have to keep their order. */
    for (size_t i = 1; i < placed; i++)
        for (struct interpreted_frame *at = &ret->items[i];
             at > ret->items && compare_slots(at - 1, at) > 0; at--)
            SWAP(at[-1], at[0]);
}
