/* Lists the code in the buffer, while other processes may be adding to it or resetting it. */
#include "runtimes/php/php.h"

#define TRACES_MAX 100000 /* opcache.jit_max_root_traces, which counts side traces too */

struct zend_shared_segment {
    uint64_t size, end, pos, p;
};

/* Its head. */
struct zend_accel_shared_globals {
    uint64_t hits, misses, blacklist_misses, oom_restarts, hash_restarts, manual_restarts;
};

/* False while the JIT is off, or is starting. */
static bool read_buffer(const struct instance *instance, uint64_t *ret_start, uint64_t *ret_end,
                        struct php_fill *ret_fill)
{
    const struct php_layout *layout = php_layout_of(instance->build);
    struct target *target = instance->target;

    return PEEK(target, instance->bias + layout->dasm_buf, *ret_start) == 0 && *ret_start &&
           PEEK(target, instance->bias + layout->dasm_end, *ret_end) == 0 &&
           PEEK(target, *ret_end, *ret_fill) == 0 && ret_fill->stubs_end;
}

/*
 * As it starts, opcache.huge_code_pages replaces the program's code with a copy, but no library's.
 */
bool php_is_under_way(struct instance *instance)
{
    uint64_t variable = php_layout_of(instance->build)->module_initialized;
    uint8_t initialized;

    return !variable ||
           (PEEK(instance->target, instance->bias + variable, initialized) == 0 && initialized);
}

/* The buffer has a protection of its own, so the kernel shows opcache's memory in parts. */
int php_find_shared(struct instance *instance)
{
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    struct php_fill fill;
    uint64_t start, end;

    if (instance->shared.end)
        return 0;
    if (!read_buffer(instance, &start, &end, &fill))
        return instance->target->error ?: -ENOENT;

    int r = target_mappings(instance->target, &mappings);
    const struct mapping *last = mapping_list_find(&mappings, end);

    if (r < 0 || !last || !last->inode || last->offset > last->start)
        return r ?: -EBADMSG;
    instance->shared =
        (struct shared_mapping){last->start - last->offset, last->end, last->device, last->inode};
    return 0;
}

/* opcache's memory begins with its allocator's variables. */
static int read_memory(const struct instance *instance, struct php_memory *ret,
                       uint64_t *ret_restarts)
{
    struct target *target = instance->target;
    struct zend_smm_shared_globals allocator;
    struct zend_accel_shared_globals globals;
    struct zend_shared_segment segment;
    uint64_t start = instance->shared.start, first_segment, end;

    /* In this order: all code below the top is of scripts that lie below the segment's position. */
    if (PEEK(target, start, allocator) || PEEK(target, allocator.app_shared_globals, globals) ||
        !read_buffer(instance, &ret->buffer, &end, &ret->fill) ||
        PEEK(target, allocator.shared_segments, first_segment) ||
        PEEK(target, first_segment, segment))
        return -EBADMSG;
    ret->traces = php_find_traces(target, php_layout_of(instance->build), instance->bias);
    ret->data_end = start + segment.pos;
    *ret_restarts = globals.oom_restarts + globals.hash_restarts + globals.manual_restarts;

    bool is_in_order = start < ret->traces && ret->traces < ret->data_end &&
                       ret->data_end <= ret->buffer && ret->buffer < ret->fill.stubs_end &&
                       ret->fill.stubs_end <= ret->fill.top && ret->fill.top <= end &&
                       end < instance->shared.end;

    return is_in_order && segment.p == start && allocator.reserved == ret->buffer ? 0 : -EBADMSG;
}

/* `next` is the number that the next trace will get. */
static int list_traces(struct instance *instance, const struct php_memory *memory, uint32_t next,
                       struct sink *sink)
{
    const struct php_layout *layout = php_layout_of(instance->build);
    uint64_t end = memory->fill.stubs_end;
    struct zend_jit_trace_info info;
    struct php_trace trace;

    for (uint64_t id = 1;; id++) {
        if (PEEK(instance->target, memory->traces + id * layout->trace_size, info))
            return -EBADMSG;
        if (id == next)
            break;
        if (info.id != id || info.code_start < end)
            return -EBADMSG;
        /* Above the top, it is newer than this rundown. */
        if (info.code_start >= memory->fill.top || sink_is_full(sink))
            return 0;
        php_load_exits(instance, end, info.code_start, sink);
        if (php_read_trace(instance->target, layout, memory->traces, &info, &trace))
            php_load_trace(instance, &trace, sink);
        else
            sink_skip(sink, info.code_start, info.code_size);
        end = info.code_start + info.code_size;
    }
    /* The next entry gets its number first, and then the rest may be a trace in the making. */
    if (info.id != next)
        php_load_exits(instance, end, memory->fill.top, sink);
    return 0;
}

static int list_code(struct instance *instance, const struct php_memory *memory, struct sink *sink)
{
    uint32_t next;

    if (PEEK(instance->target, memory->traces, next) || next == 0 || next > TRACES_MAX)
        return -EBADMSG;
    php_load_stubs(instance, memory->buffer, memory->fill.stubs_end, sink);
    if (next > 1)
        return list_traces(instance, memory, next, sink);
    return memory->fill.top > memory->fill.stubs_end ? php_list_functions(instance, memory, sink)
                                                     : 0;
}

/* Nothing that was read across a restart is believed. */
static int list_steady_code(struct instance *instance, struct sink *sink)
{
    struct php_memory memory, after;
    uint64_t restarts, restarts_after;
    int r = read_memory(instance, &memory, &restarts);

    if (r < 0)
        return r;
    target_cache(instance->target, true);
    r = list_code(instance, &memory, sink);
    target_cache(instance->target, false);
    if (read_memory(instance, &after, &restarts_after) < 0 || restarts_after != restarts ||
        after.fill.top < memory.fill.top || after.data_end < memory.data_end)
        return -EAGAIN;
    return r;
}

int php_rundown(struct instance *instance, struct sink *sink)
{
    sink_stamp(sink);

    struct sink found = {.time = sink->time, sink->flags, .bytes_max = sink->bytes_max};
    int r = php_find_shared(instance);

    reason_set(&instance->note, "%s",
               r == -ENOENT ? "its JIT is off; opcache.jit and opcache.jit_buffer_size turn it on"
                            : "");
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    r = list_steady_code(instance, &found);
    if (r == 0) {
        VECTOR_FOREACH (record, &found.records)
            sink_copy(sink, record);
        sink->skipped += found.skipped;
    }
    record_list_free(&found.records);
    return r;
}
