/* iJIT_NotifyEvent(type, data), the entry point of Intel's JIT profiling API. */
#include "bpf/probe.h"

#include "bpf/runtimes/itt/event.h"
#include "bpf/runtimes/peek.h"

#define DATA_MAX (EVENT_PAYLOAD_MAX - sizeof(struct itt_event))

/* Returns the new end of the data. */
static __always_inline __u64 add_text(struct itt_event *event, __u64 end, int which, __u64 address,
                                      __u32 limit)
{
    PIN(end);
    event->sizes[which] = 0;
    if (!address || end > DATA_MAX)
        return end;

    long size = bpf_probe_read_user_str(event->data + end, limit, (void *)address);

    event->sizes[which] = size > 0 ? size : 0;
    return end + event->sizes[which];
}

static __always_inline __u64 add_lines(struct itt_event *event, __u64 end)
{
    __u64 count = event->method.line_count, room = (DATA_MAX - end) / sizeof(struct itt_line);

    count = count < room ? count : room;
    PIN(count);
    PIN(end);
    if (count > ITT_LINES_MAX)
        count = ITT_LINES_MAX;
    if (!count || end > DATA_MAX ||
        peek(NULL, event->method.lines, event->data + end, count * sizeof(struct itt_line)))
        return end;
    event->line_count = count;
    return end + count * sizeof(struct itt_line);
}

/* The structs differ in length, and what lies behind a short one may be unmapped. */
static __always_inline bool read_method(struct itt_method *method, __u32 type, __u64 address)
{
    if (PEEK(NULL, address, *method) == 0)
        return true;
    if (type == ITT_INLINE_LOAD)
        return peek(NULL, address, method, sizeof(*method) - sizeof(method->texts[0])) == 0;
    return type == ITT_UNLOAD && PEEK(NULL, address, method->id) == 0;
}

static __always_inline void on_hit(struct hit *hit)
{
    struct itt_event *event = hit->payload;
    const struct itt_method *method = &event->method;
    __u32 type = register_argument(hit->regs, 0);
    bool is_short = type == ITT_LOAD || type == ITT_UPDATE;

    /* An update of version 2 changes bytes within a method, and no name. */
    if (!is_short && type != ITT_UNLOAD && type != ITT_INLINE_LOAD && type != ITT_LOAD_V2 &&
        type != ITT_LOAD_V3)
        return;
    __builtin_memset(event, 0, sizeof(*event));
    event->type = type;
    event->have_method = read_method(&event->method, type, register_argument(hit->regs, 1));
    if (!event->have_method || type == ITT_UNLOAD) {
        emit(hit, sizeof(*event), 0, ~0ULL);
        return;
    }

    __u64 end = add_text(event, 0, 0, method->name, ITT_NAME_MAX);

    end = add_text(event, end, 1, is_short ? 0 : method->texts[0], ITT_TEXT_MAX);
    end = add_text(event, end, 2, method->texts[1], ITT_TEXT_MAX);
    end = add_text(event, end, 3, method->texts[2], ITT_TEXT_MAX);
    end = add_lines(event, end);
    emit(hit, sizeof(*event) + end, method->load_address, method->load_address + method->size);
}
