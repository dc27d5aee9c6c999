/* __jit_debug_register_code(), which a JIT calls once its descriptor says what has changed. */
#include "bpf/probe.h"

#include "bpf/runtimes/gdb/interface.h"
#include "bpf/runtimes/object_copy.h"

static __always_inline void on_hit(struct hit *hit)
{
    const struct gdb_layout *layout = hit->layout;
    struct object_copy *copy = hit->payload;
    struct jit_descriptor descriptor;
    struct jit_code_entry entry;

    if (PEEK(NULL, hit->event->bias + layout->descriptor, descriptor) ||
        descriptor.action_flag == JIT_NOACTION || PEEK(NULL, descriptor.relevant_entry, entry))
        return;
    copy->key = descriptor.relevant_entry;
    copy->event = descriptor.action_flag;
    emit(hit,
         object_copy_fill(copy, entry.symfile_addr,
                          descriptor.action_flag == JIT_REGISTER_FN ? entry.symfile_size : 0),
         0, ~0ULL);
}
