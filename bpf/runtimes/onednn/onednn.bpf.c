/* jit_utils::register_jit_code(code, size, name, source), which each new kernel goes through. */
#include "bpf/probe.h"

#include "bpf/runtimes/onednn/event.h"
#include "bpf/runtimes/peek.h"

static __always_inline void on_hit(struct hit *hit)
{
    const struct onednn_layout *layout = hit->layout;
    struct onednn_kernel *kernel = hit->payload;

    if (hit->event->site == ONEDNN_NUMBERED) {
        if (PEEK(NULL, hit->event->bias + layout->unique_id, *(__s32 *)hit->payload) == 0)
            emit(hit, sizeof(__s32), 0, ~0ULL);
        return;
    }
    kernel->start = register_argument(hit->regs, 0);
    kernel->size = register_argument(hit->regs, 1);
    kernel->name_address = register_argument(hit->regs, 2);
    if (peek_string(NULL, kernel->name_address, kernel->name, sizeof(kernel->name)) < 0)
        kernel->name[0] = '\0';
    emit(hit, sizeof(*kernel), kernel->start, kernel->start + kernel->size);
}
