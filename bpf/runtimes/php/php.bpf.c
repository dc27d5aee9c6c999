/*
 * zend_jit_unprotect() and zend_jit_protect(). A process calls them around each change to the
 * buffer, and holds opcache's lock meanwhile, so all that has changed between the two is its work.
 */
#include "bpf/probe.h"

#include "bpf/runtimes/php/buffer.h"

#define WRITERS_MAX 1024

/* The buffer as it was, for each process that is between the two calls. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, WRITERS_MAX);
    __type(key, struct process_id);
    __type(value, struct php_fill);
} php_writers SEC(".maps");

static __always_inline void emit_range(struct hit *hit, enum php_change_kind kind, __u64 start,
                                       __u64 end)
{
    struct php_change *change = hit->payload;

    change->kind = kind;
    change->start = start;
    change->end = end;
    emit(hit, kind == PHP_TRACE ? sizeof(*change) : __builtin_offsetof(struct php_change, trace),
         start, end);
}

/* `start` is 0 if it is not known. Returns whether the event has told all. */
static __always_inline bool on_new_code(struct hit *hit, __u64 start, __u64 end)
{
    const struct php_layout *layout = hit->layout;
    struct php_change *change = hit->payload;
    __u64 traces = php_find_traces(NULL, layout, hit->event->bias);
    struct zend_jit_trace_info newest;
    __u32 next;

    if (PEEK(NULL, traces, next) || next <= 1 ||
        PEEK(NULL, traces + (next - 1ULL) * layout->trace_size, newest)) {
        if (start)
            emit_range(hit, PHP_FUNCTIONS, start, end);
        return false;
    }
    if (newest.code_start < start) {
        emit_range(hit, PHP_EXITS, start, end);
        return true;
    }
    if (newest.id != next - 1 || !php_read_trace(NULL, layout, traces, &newest, &change->trace))
        return false;
    emit_range(hit, PHP_TRACE, start ?: newest.code_start, end);
    return start;
}

static __always_inline void on_hit(struct hit *hit)
{
    const struct php_layout *layout = hit->layout;
    struct process_id process = hit->event->process;
    struct php_fill now, before = {};
    __u64 end;

    if (PEEK(NULL, hit->event->bias + layout->dasm_end, end) || !end)
        return;

    /* This fails until the process has touched the page, as a new worker has not. */
    bool is_known = PEEK(NULL, end, now) == 0;

    if (hit->event->site == PHP_UNPROTECT) {
        bpf_map_update_elem(&php_writers, &process, &now, BPF_ANY);
        return;
    }

    const struct php_fill *saved = bpf_map_lookup_elem(&php_writers, &process);

    if (saved)
        before = *saved;
    bpf_map_delete_elem(&php_writers, &process);
    if (!is_known || !now.stubs_end || (now.top == before.top && before.stubs_end))
        return;
    if (before.top && !before.stubs_end)
        ask_for_rundown(hit); /* the JIT has just started, and no event tells of its stubs */
    if (now.top == now.stubs_end)
        emit_range(hit, PHP_RESTARTED, now.top, end);
    else if (!on_new_code(hit, before.top, now.top))
        ask_for_rundown(hit);
}
