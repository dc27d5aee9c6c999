/*
 * Each Lua state has a vector of its traces, but nothing leads to the states, so the process's
 * private memory is searched for them. Later rundowns search only if code has turned up that the
 * known states do not account for.
 */
#include "runtimes/luajit/luajit.h"

#define STRETCH_SIZE (4 * MIB)
#define SEARCHED_MAX (MIB * MIB) /* of address space */
#define READ_MAX (8192 * MIB)    /* of memory that is resident */
#define THREADS_MAX 4096
#define AREAS_MAX 65536
#define TRACES_MAX 65536
#define FF_C 1
#define THREAD_SIZE_MIN 96
#define THREAD_SIZE_MAX 128      /* OpenResty's has more fields */
#define MAIN_THREAD_WORDS_MAX 32 /* global_State.mainthref is among these */

/* jit_State, from its `trace` on. */
struct trace_vector {
    uint64_t trace;
    uint32_t freetrace, sizetrace;
};

struct area {
    uint64_t start, size;
    uint64_t lowest_trace; /* 0 if none was found */
};

typedef VECTOR(struct area) area_list;

/* A main thread is followed by its global_State, which points back to it. */
static bool is_main_thread(struct target *target, uint64_t address, const struct lua_State *thread)
{
    uint64_t words[MAIN_THREAD_WORDS_MAX];

    if (thread->gct != LUAJIT_THREAD || thread->dummy_ffid != FF_C ||
        thread->glref - address < THREAD_SIZE_MIN || thread->glref - address > THREAD_SIZE_MAX ||
        PEEK(target, thread->glref, words))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (words[i] == address)
            return true;
    return false;
}

/* By each word that points a little way past itself, as a main thread's `glref` does. */
static void search_words(struct target *target, uint64_t start, const uint64_t *words, size_t count,
                         address_list *threads)
{
    for (size_t i = 0; i < count && threads->count < THREADS_MAX; i++) {
        uint64_t address = start + i * sizeof(*words) - offsetof(struct lua_State, glref);
        struct lua_State thread;

        if (words[i] - address >= THREAD_SIZE_MIN && words[i] - address <= THREAD_SIZE_MAX &&
            PEEK(target, address, thread) == 0 && is_main_thread(target, address, &thread))
            VECTOR_PUSH(threads, address);
    }
}

/* Reads only the pages that are in memory, and counts them. */
static int search_stretch(struct target *target, uint64_t start, uint64_t size, uint64_t *read,
                          address_list *threads)
{
    size_t page_size = getpagesize(), count = size / page_size;
    AUTO_FREE bool *resident = xmalloc(count);
    AUTO_FREE uint64_t *words = xmalloc(size);
    int r = target_resident(target, start, count, resident);

    for (size_t first = 0, end; r == 0 && first < count; first = end + 1) {
        for (end = first; end < count && resident[end];)
            end++;

        uint64_t from = start + first * page_size, length = (end - first) * page_size;

        if (length && target_read(target, from, words, length) == 0)
            search_words(target, from, words, length / sizeof(*words), threads);
        *read += length;
        r = *read > READ_MAX ? -E2BIG : target->error;
    }
    return r;
}

static int find_threads(struct target *target, const mapping_list *mappings, address_list *ret)
{
    uint64_t searched = 0, read = 0;
    int r = 0;

    ret->count = 0;
    target_cache(target, true); /* a list whose nodes are in a row has many such words */
    VECTOR_FOREACH (mapping, mappings) {
        if (mapping->inode || !mapping->writable)
            continue;
        for (uint64_t at = mapping->start; r == 0 && at < mapping->end; at += STRETCH_SIZE) {
            uint64_t size = MIN(mapping->end - at, STRETCH_SIZE);

            searched += size;
            r = searched > SEARCHED_MAX ? -E2BIG : search_stretch(target, at, size, &read, ret);
        }
    }
    target_cache(target, false);
    return r;
}

/* The kernel shows areas that touch as one mapping. One that is being written is left out. */
static void list_areas(struct target *target, const mapping_list *mappings, area_list *ret)
{
    struct MCLink link;

    VECTOR_FOREACH (mapping, mappings)
        for (uint64_t at = mapping->start;
             !mapping->inode && mapping->executable && at < mapping->end &&
             ret->count < AREAS_MAX && PEEK(target, at, link) == 0 && link.size &&
             link.size % getpagesize() == 0 && link.size <= mapping->end - at;
             at += link.size)
            VECTOR_PUSH(ret, (struct area){at, link.size});
}

static int compare_area(const void *key, const void *item)
{
    const struct area *area = item;
    uint64_t address = *(const uint64_t *)key;

    return address < area->start ? -1 : address - area->start >= area->size;
}

/* A flush takes a trace's number away before it frees its code. */
static void visit_trace(struct target *target, uint64_t address, size_t number, area_list *areas,
                        struct sink *sink)
{
    struct GCtrace head, again;
    struct luajit_trace trace;

    sink_stamp(sink);
    if (PEEK(target, address, head) || head.gct != LUAJIT_TRACE || head.traceno != number)
        return;
    luajit_read_trace(target, &head, &trace);
    if (PEEK(target, address, again) || again.gct != LUAJIT_TRACE || again.traceno != number ||
        again.mcode != head.mcode || again.startpc != head.startpc)
        return;
    luajit_load_trace(&trace, sink);

    struct area *area = VECTOR_SEARCH(areas, &trace.start, compare_area);

    if (area)
        area->lowest_trace = MIN(area->lowest_trace ?: UINT64_MAX, trace.start);
}

static int visit_thread(const struct instance *instance, uint64_t address, area_list *areas,
                        struct sink *sink)
{
    struct target *target = instance->target;
    struct trace_vector vector, again;
    struct lua_State thread;

    if (PEEK(target, address, thread) || !is_main_thread(target, address, &thread))
        return 0; /* it has been closed */

    uint64_t field = thread.glref + luajit_layout_of(instance->build)->trace;

    if (PEEK(target, field, vector) || vector.sizetrace > TRACES_MAX)
        return 0;

    size_t size = vector.sizetrace * sizeof(uint64_t);
    AUTO_FREE uint64_t *traces = xmalloc(size);
    int r = target_read(target, vector.trace, traces, size);

    if (PEEK(target, field, again) == 0 && again.trace != vector.trace)
        return -EAGAIN; /* it has grown */
    for (size_t i = 1; r == 0 && i < vector.sizetrace && !sink_is_full(sink); i++)
        if (traces[i])
            visit_trace(target, traces[i], i, areas, sink);
    return target->error;
}

static int visit_threads(struct instance *instance, area_list *areas, struct sink *sink)
{
    int r = 0;

    VECTOR_FOREACH (thread, &luajit_state_of(instance)->threads)
        r = r ?: visit_thread(instance, *thread, areas, sink);
    return r;
}

static bool all_have_traces(const area_list *areas)
{
    VECTOR_FOREACH (area, areas)
        if (!area->lowest_trace)
            return false;
    return true;
}

int luajit_rundown(struct instance *instance, struct sink *sink)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    struct luajit_state *state = luajit_state_of(instance);
    struct target *target = instance->target;
    AUTO_VECTOR area_list areas = {};

    sink_stamp(sink);

    uint64_t began = sink->time;
    int r = target_mappings(target, &mappings);

    list_areas(target, &mappings, &areas);
    r = r ?: visit_threads(instance, &areas, sink);
    if (r == 0 && (state->threads.count == 0 || !all_have_traces(&areas)))
        r = find_threads(target, &mappings, &state->threads)
                ?: visit_threads(instance, &areas, sink);
    sink->time = began; /* an area may have been freed since it was listed */
    VECTOR_FOREACH (area, &areas)
        if (area->lowest_trace)
            luajit_load_stubs(area->start, area->lowest_trace, sink);
    state->area = 0;
    return r;
}
