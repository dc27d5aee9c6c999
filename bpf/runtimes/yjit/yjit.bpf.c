/*
 * add_block_version(block), for each block that is compiled. rb_yjit_iseq_gen_entry_point(iseq, ec)
 * and entry_stub_hit(entry, ec), which are about to write code that is in no block. And
 * rb_yjit_mark_unused(start, size), by which the code GC gives pages back.
 */
#include "bpf/probe.h"

#include "bpf/runtimes/yjit/code.h"

/* Each returns the iseq that the code is for, or 0. */

static __always_inline __u64 read_block(struct hit *hit, struct yjit_code *code)
{
    const struct yjit_layout *layout = hit->layout;
    __u64 block = register_argument(hit->regs, 0), iseq;

    if (PEEK(NULL, block + layout->Block.start_addr, code->start) ||
        PEEK(NULL, block + layout->Block.end_addr, code->end) ||
        PEEK(NULL, block + layout->Block.iseq, iseq))
        return 0;
    return iseq;
}

static __always_inline __u64 read_entry(struct hit *hit, struct yjit_code *code)
{
    const struct yjit_layout *layout = hit->layout;
    struct rb_execution_context context;
    struct rb_control_frame frame;
    __u64 position;

    if (PEEK(NULL, hit->event->bias + layout->inline_cb.write_pos, position) ||
        PEEK(NULL, register_argument(hit->regs, 1), context) || PEEK(NULL, context.cfp, frame))
        return 0;
    code->start = position;
    code->end = position + YJIT_ENTRY_SIZE_MAX;
    return frame.iseq;
}

static __always_inline void on_code(struct hit *hit)
{
    struct yjit_code *code = hit->payload;
    __u64 iseq =
        hit->event->site == YJIT_BLOCK_ADDED ? read_block(hit, code) : read_entry(hit, code);

    if (iseq && code->start == code->end)
        return;
    if (!iseq || yjit_read_region(NULL, hit->layout, hit->event->bias, &code->region)) {
        count_drop(hit->config, hit->watch, 0, ~0ULL);
        return;
    }
    yjit_read_method(NULL, hit->layout, iseq, &code->method);
    emit(hit, sizeof(*code) + code->method.label_size + code->method.path_size,
         code->region.start + code->start, code->region.start + code->end);
}

static __always_inline void on_hit(struct hit *hit)
{
    struct yjit_pages *pages = hit->payload;

    if (hit->event->site != YJIT_PAGES_FREED) {
        on_code(hit);
        return;
    }
    pages->start = register_argument(hit->regs, 0);
    pages->size = (__u32)register_argument(hit->regs, 1);
    emit(hit, sizeof(*pages), pages->start, pages->start + pages->size);
}
