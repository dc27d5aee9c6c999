/* The probes that report V8's code as it is made, moved by the collector and freed. */
#include "bpf/probe.h"

#include "bpf/runtimes/v8/names.h"

/* V8 11.3's MemoryChunk. Later releases report freed pages through ThreadIsolation. */
struct memory_chunk {
    __u64 size, flags;
};

#define CHUNK_IS_EXECUTABLE (1 << 21)

#define BATCH_MAX (1 << 20) /* more than a module may have functions */

struct batch {
    struct hit hit;
    __u64 items, stride;
};

struct sweeper {
    const struct v8_layout *layout;
    struct v8_sweep *sweep;
    __u64 survivors;
};

_Static_assert(sizeof(struct v8_copy) <= 2ULL * EVENT_PAYLOAD_MAX, "it must fit a payload's room");

#define argument(hit, n) register_argument((hit)->regs, n)
/* What a handle, or a C++ reference to a pointer, refers to. */
#define referent(hit, n) v8_word(NULL, argument(hit, n))

/* Clears the payload, which still holds an earlier event, perhaps of another process. */
#define fresh(hit, type) ((type *)__builtin_memset((hit)->payload, 0, sizeof(type)))

static __always_inline struct v8_names *fresh_names(struct hit *hit)
{
    __builtin_memset((struct v8_names *)hit->payload, 0, __builtin_offsetof(struct v8_names, text));
    return hit->payload;
}

static __always_inline void on_function(struct hit *hit)
{
    struct v8_copier copier = {NULL, hit->layout, hit->payload};
    struct v8_names *names = fresh_names(hit);
    struct v8_code *code = &names->code;

    if (v8_read_code(NULL, hit->layout, referent(hit, 5), code) ||
        !v8_is_function(hit->layout, code))
        return;
    names->isolate = argument(hit, 0);
    v8_copy_function(&copier, referent(hit, 3), referent(hit, 2));
    if (names->complete)
        v8_copy_source(&copier);
    emit(hit, v8_names_size(names), code->start, code->start + code->size);
}

static __always_inline void on_regexp(struct hit *hit)
{
    struct v8_copier copier = {NULL, hit->layout, hit->payload};
    struct v8_names *names = fresh_names(hit);

    v8_copy_regexp(&copier, referent(hit, 1), argument(hit, 2));
    emit(hit, v8_names_size(names), ~0ULL, 0); /* no range: the next event has it */
}

static __always_inline __u64 code_at(const struct v8_layout *layout, __u64 instructions)
{
    return v8_word(NULL,
                   instructions - layout->InstructionStream.body + layout->InstructionStream.code);
}

static __always_inline void on_code(struct hit *hit, __u64 object)
{
    struct v8_code *code = fresh(hit, struct v8_code);

    if (v8_read_code(NULL, hit->layout, object, code) == 0 && !v8_is_function(hit->layout, code))
        emit(hit, sizeof(*code), code->start, code->start + code->size);
}

static __always_inline void on_move(struct hit *hit, __u64 delta)
{
    struct v8_move *move = hit->payload;

    v8_read_stream(NULL, hit->layout, referent(hit, 0), &move->to);
    move->from = move->to.start - delta;

    __u64 from = move->from, to = move->to.start;

    emit(hit, sizeof(*move), from < to ? from : to, (from < to ? to : from) + (move->to.size ?: 1));
}

static __always_inline void emit_range(struct hit *hit, __u64 start, __u64 size)
{
    *(struct v8_range *)hit->payload = (struct v8_range){start, size};
    emit(hit, sizeof(struct v8_range), start, start + size);
}

static __always_inline void emit_address(struct hit *hit, __u64 address)
{
    *(__u64 *)hit->payload = address;
    emit(hit, sizeof(address), ~0ULL, 0);
}

static __always_inline void on_chunk_freed(struct hit *hit)
{
    struct memory_chunk chunk;

    if (PEEK(NULL, argument(hit, 2), chunk) == 0 && chunk.flags & CHUNK_IS_EXECUTABLE)
        emit_range(hit, argument(hit, 2), chunk.size);
}

/* Only a very large module has more than this first reservation. */
static __always_inline void on_wasm_space_freed(struct hit *hit)
{
    struct {
        __u64 page_allocator;
        struct v8_range region;
    } memory;

    if (argument(hit, 2) && PEEK(NULL, argument(hit, 1), memory) == 0)
        emit_range(hit, memory.region.start, memory.region.size);
}

/* A sweep lists the live objects of a page. Each ends one free gap, and begins the next. */
static long pass_survivor(__u32 turn, struct sweeper *sweeper)
{
    __u64 address = v8_word(NULL, sweeper->survivors + (__u64)turn * V8_WORD), index = turn;
    struct v8_sweep *sweep = sweeper->sweep;
    struct v8_range range;

    if (v8_read_stream(NULL, sweeper->layout, address + V8_HEAP_OBJECT_TAG, &range))
        return 1;
    PIN(index);
    if (index >= V8_GAPS_MAX - 1)
        return 1;
    sweep->gaps[index].end = range.start - sweep->page;
    sweep->gaps[index + 1].start = range.start + range.size - sweep->page;
    sweep->gaps[index + 1].end = V8_PAGE_SIZE;
    sweep->count++;
    return 0;
}

static __always_inline void on_page_swept(struct hit *hit, __u64 vector)
{
    struct v8_sweep *sweep = hit->payload;
    struct {
        __u64 begin, end;
    } survivors;

    if (PEEK(NULL, vector, survivors) || survivors.begin == survivors.end)
        return;

    struct sweeper sweeper = {hit->layout, sweep, survivors.begin};
    __u64 count = (survivors.end - survivors.begin) / V8_WORD;

    sweep->page = v8_word(NULL, survivors.begin) & -V8_PAGE_SIZE;
    sweep->count = sweep->unused = sweep->gaps[0].start = 0;
    bpf_loop(count, pass_survivor, &sweeper, 0);
    /* The last gap, up to the page's end, is free only if all the survivors were seen. */
    if (sweep->count == count)
        sweep->count++;
    emit(hit, __builtin_offsetof(struct v8_sweep, gaps) + sweep->count * sizeof(sweep->gaps[0]),
         sweep->page, sweep->page + V8_PAGE_SIZE);
}

/* False if it cannot be read. */
static __always_inline bool on_wasm(struct hit *hit, __u64 object)
{
    struct v8_wasm_code *code = fresh(hit, struct v8_wasm_code);

    if (v8_read_wasm_code(NULL, hit->layout, object, code))
        return false;
    if (hit->event->site != V8_WASM_TABLE_PUBLISHED || code->index == V8_WASM_ANONYMOUS)
        emit(hit, sizeof(*code), code->start, code->start + code->size);
    return true;
}

/* It gives up at the first loss, so that no target can keep the kernel here for long. */
static long on_wasm_of_batch(__u32 turn, struct batch *batch)
{
    struct hit *hit = &batch->hit;

    if (on_wasm(hit, v8_word(NULL, batch->items + turn * batch->stride)) && !hit->watch->dropping)
        return 0;
    count_drop(hit->config, hit->watch, 0, ~0ULL);
    return 1;
}

/* Its result is large. Its arguments are the module, and the codes' address and count. */
static __always_inline void on_wasm_batch(struct hit *hit)
{
    const struct v8_layout *layout = hit->layout;
    /* From 13.6 each code comes with its assumptions. */
    struct batch batch = {*hit, argument(hit, RESULT_ADDRESS_ARGUMENTS + 1),
                          V8_WORD << (layout->release.major >= 13)};
    __u64 count = argument(hit, RESULT_ADDRESS_ARGUMENTS + 2);

    bpf_loop(count < BATCH_MAX ? count : BATCH_MAX, on_wasm_of_batch, &batch, 0);
}

static __always_inline void on_hit(struct hit *hit)
{
    switch (hit->event->site) {
    case V8_FUNCTION_COMPILED:
        return on_function(hit);
    case V8_REGEXP_ASSEMBLED:
        return on_regexp(hit);
    case V8_CODE_BUILT:
        return on_code(hit, referent(hit, 0));
    case V8_CODE_FLUSHED:
        return on_code(hit, code_at(hit->layout, argument(hit, 0)));
    case V8_MOVED:
        return on_move(hit, argument(hit, 1));
    case V8_MOVED_IN_ALLOCATION:
        return on_move(hit, argument(hit, 2));
    case V8_RANGE_FREED:
        return emit_range(hit, argument(hit, 1), argument(hit, 2));
    case V8_PAGE_FREED:
        return emit_range(hit, argument(hit, 0), argument(hit, 1));
    case V8_CHUNK_FREED:
        return on_chunk_freed(hit);
    case V8_PAGE_SWEPT:
        return on_page_swept(hit, argument(hit, 1));
    case V8_RANGE_SWEPT:
        return on_page_swept(hit, argument(hit, 3));
    case V8_ISOLATE_ENDED:
        return emit_address(hit, argument(hit, 0));
    case V8_BUILTINS_PLACED:
        return emit_address(hit, register_result(hit->regs));
    case V8_WASM_BATCH_PUBLISHED:
        return on_wasm_batch(hit);
    case V8_WASM_PUBLISHED:
    case V8_WASM_TABLE_PUBLISHED:
        on_wasm(hit, referent(hit, 1));
        return;
    case V8_WASM_WRAPPER_MADE:
        on_wasm(hit, argument(hit, 1));
        return;
    case V8_WASM_FREED:
        on_wasm(hit, argument(hit, 0));
        return;
    case V8_WASM_SPACE_FREED:
        return on_wasm_space_freed(hit);
    case V8_WASM_MODULE_FREED:
        return emit_address(hit, argument(hit, 1));
    }
}
