/*
 * Finds the processes that someone is sampling, by the perf events that the kernel has on them. It
 * runs only when the daemon asks, so no system call pays for it.
 */
#pragma once

#include "bpf/scope.h"

#define EVENTS_MAX 256 /* of one thread */
#define SOFTWARE_TYPE 1
#define SOFTWARE_DUMMY 9 /* it and those above count nothing, and only carry records */

/* Before Linux 6.2 a thread had two contexts: for hardware events and for software events. */
struct task_struct___6_1 {
    struct perf_event_context *perf_event_ctxp[2];
} __attribute__((preserve_access_index));

struct task_struct___6_2 {
    struct perf_event_context *perf_event_ctxp;
} __attribute__((preserve_access_index));

static __always_inline bool is_bpftrace(struct task_struct *task)
{
    static const char name[] = "bpftrace";
    bool same = true;

    for (unsigned i = 0; i < sizeof(name); i++)
        same &= task->comm[i] == name[i];
    return same;
}

/* A tracepoint that only runs a BPF program is what monitoring agents keep open for good. */
static __always_inline bool takes_samples(struct perf_event *event)
{
    return BPF_CORE_READ(event, attr.sample_period) &&
           !(BPF_CORE_READ(event, attr.type) == SOFTWARE_TYPE &&
             BPF_CORE_READ(event, attr.config) >= SOFTWARE_DUMMY) &&
           !(BPF_CORE_READ(event, prog) && BPF_CORE_READ(event, tp_event));
}

struct event_search {
    struct list_head *head, *node;
    __u64 node_offset; /* within a perf_event */
    bool whole_cpu;    /* only an event that is bound to no thread will do */
    bool found;
};

static long visit_event(__u32 index, struct event_search *search)
{
    struct list_head *node = search->node;

    search->node = node = BPF_CORE_READ(node, next);
    if (!node || node == search->head)
        return 1;

    struct perf_event *event = (void *)node - search->node_offset;

    search->found = takes_samples(event) && !(search->whole_cpu && BPF_CORE_READ(event, hw.target));
    return search->found;
}

static __always_inline bool has_sampling_event(void *head, __u64 node_offset, bool whole_cpu)
{
    struct event_search search = {head, head, node_offset, whole_cpu};

    bpf_loop(EVENTS_MAX, visit_event, &search, 0);
    return search.found;
}

static __always_inline bool context_samples(void *context)
{
    return context && has_sampling_event(
                          context + bpf_core_field_offset(struct perf_event_context, event_list),
                          bpf_core_field_offset(struct perf_event, event_entry), false);
}

static __always_inline bool is_sampled(struct task_struct *task)
{
    const struct task_struct___6_2 *recent = (void *)task;
    const struct task_struct___6_1 *older = (void *)task;

    if (bpf_core_field_exists(recent->perf_event_ctxp))
        return context_samples(BPF_CORE_READ(recent, perf_event_ctxp));
    return context_samples(BPF_CORE_READ(older, perf_event_ctxp[0])) ||
           context_samples(BPF_CORE_READ(older, perf_event_ctxp[1]));
}

/* A thread has a list of the events that it has opened. */
static __always_inline bool samples_all(struct task_struct *task)
{
    struct list_head *opened = BPF_CORE_READ(task, perf_event_list.next);

    /* The search ends at the list's head, which is what its first element points back to. */
    return is_bpftrace(task) ||
           has_sampling_event(BPF_CORE_READ(opened, prev),
                              bpf_core_field_offset(struct perf_event, owner_entry), true);
}
