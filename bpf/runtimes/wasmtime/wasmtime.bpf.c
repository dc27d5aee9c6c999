/*
 * NullProfilerAgent::register_module(self, image, size), called for each module that is published.
 */
#include "bpf/probe.h"

#include "bpf/runtimes/object_copy.h"

static __always_inline void on_hit(struct hit *hit)
{
    __u64 image = register_argument(hit->regs, 1), size = register_argument(hit->regs, 2);

    emit(hit, object_copy_fill(hit->payload, image, size), image, image + size);
}
