/* Mono's tables of compiled code, its domains, and methods as its interpreter first runs them. */
#include "bpf/probe.h"

#include "bpf/runtimes/mono/code.h"

#define CALLS_MAX 4096

/* One call of a function. Transformations nest, since one may run a class's constructor. */
struct call {
    __u64 tid, stack;
};

/*
 * Each call's InterpMethod, saved on entry: it is complete only on return, when no register has it.
 */
DEFINE_MAP(transforming, BPF_MAP_TYPE_LRU_HASH, struct call, __u64, CALLS_MAX);

static __always_inline int read_transformed(struct hit *hit, const struct call *call)
{
    __u64 *found = bpf_map_lookup_elem(&transforming, call);

    if (!found) {
        ask_for_rundown(hit);
        return 0;
    }

    __u64 method = *found;

    bpf_map_delete_elem(&transforming, call);
    return mono_read_interpreted(NULL, hit->layout, method, hit->payload);
}

static __always_inline void on_hit(struct hit *hit)
{
    struct call call = {hit->event->tid, register_sp(hit->regs)};
    __u64 first = register_argument(hit->regs, 0);
    struct mono_code *code = hit->payload;
    __u16 site = hit->event->site;

    if (site == MONO_TRANSFORMING) {
        bpf_map_update_elem(&transforming, &call, &first, BPF_ANY);
        return;
    }
    if (site == MONO_DOMAIN_FREED) {
        mono_begin(NULL, code, first, 0);
        emit(hit, MONO_CODE_HEAD, 0, ~0ULL);
        return;
    }

    int r = site == MONO_TRANSFORMED
                ? read_transformed(hit, &call)
                : mono_read_compiled(NULL, hit->layout, hit->event->bias, first,
                                     register_argument(hit->regs, 1), code);

    if (r < 0)
        emit(hit, 0, 0, ~0ULL);
    if (r <= 0)
        return;
    if (site != MONO_REMOVED)
        mono_read_name(NULL, code);
    emit(hit, MONO_CODE_HEAD + code->data_size, code->start, code->start + code->size);
}
