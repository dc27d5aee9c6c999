/*
 * What each runtime's BPF file has in common. The runtime defines on_hit(), which fills
 * hit->payload and calls emit(); this header supplies the program, the scope filter and the
 * accounting of drops.
 */
#pragma once

#include "bpf/scope.h"

#include ARCH_REGISTERS_HEADER

#define SCRATCH_TRIES 16
#define HULL_TRIES 4

struct hit {
    const struct registers *regs;
    const void *layout;  /* what the runtime's inspect() found in the probed file */
    struct event *event; /* site, bias, tid and process are set */
    void *payload;       /* room for twice EVENT_PAYLOAD_MAX; holds leftovers of other hits */
    struct shared *config;
    struct watch *watch;
};

static __always_inline void on_hit(struct hit *hit);

static __always_inline void widen_gap(struct watch *watch, __u64 start, __u64 end)
{
    for (int i = 0; i < HULL_TRIES; i++) {
        __u64 low = watch->gap_start, high = watch->gap_end;

        if ((start >= low || __sync_val_compare_and_swap(&watch->gap_start, low, start) == low) &&
            (end <= high || __sync_val_compare_and_swap(&watch->gap_end, high, end) == high))
            return;
    }
    watch->gap_start = 0;
    watch->gap_end = ~0ULL;
}

static __always_inline void count_drop(struct shared *config, struct watch *watch, __u64 start,
                                       __u64 end)
{
    watch->drop_time = bpf_ktime_get_ns();
    if (!watch->dropping) {
        watch->gap_time = watch->drop_time;
        watch->dropping = 1;
    }
    widen_gap(watch, start, end);
    __sync_fetch_and_add(&watch->dropped, 1);
    __sync_fetch_and_add(&config->dropped, 1);
}

/*
 * Above three quarters of the ring each process may add a 64th of it, so the noisy one loses
 * first. The last 16th is kept for life-cycle events.
 */
static __always_inline bool ring_admits(const struct shared *config, struct watch *watch,
                                        __u64 size)
{
    __u64 used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA), total = config->ring_size;

    if (used < total / 4 * 3) {
        if (watch->burst)
            watch->burst = 0;
        return true;
    }
    if (used + size > total / 16 * 15 || watch->burst > total / 64)
        return false;
    watch->burst += size;
    return true;
}

/*
 * Sends the first `size` bytes of the payload. [start, end) covers all code whose name the event
 * changes: if the event is dropped, the names there are withdrawn. Pass 0 and ~0 if unknown.
 */
static __always_inline void emit(struct hit *hit, __u64 size, __u64 start, __u64 end)
{
    struct watch *watch = hit->watch;

    asm volatile("" : "+r"(size)); /* so that the bound is checked on the register that is used */
    if (size <= EVENT_PAYLOAD_MAX && ring_admits(hit->config, watch, sizeof(struct event) + size)) {
        hit->event->size = size;
        hit->event->dropped = watch->dropped;
        hit->event->time = bpf_ktime_get_ns();
        if (bpf_ringbuf_output(&ring, hit->event, sizeof(struct event) + size, 0) == 0) {
            if (watch->dropping)
                watch->dropping = 0;
            return;
        }
    }
    count_drop(hit->config, watch, start, end);
}

/*
 * For a probe that cannot tell what is new, as one on a return whose call came before the probes.
 */
static __always_inline void ask_for_rundown(struct hit *hit)
{
    hit->event->type = EVENT_UNTOLD;
    emit(hit, 0, ~0ULL, 0);
}

/*
 * Uprobe programs can be preempted, so a buffer for each CPU could be overwritten by another
 * task's hit, and one process's name be sent for another's code. Slots are claimed instead.
 */
static __always_inline struct scratch *scratch_claim(const struct shared *config)
{
    __u32 first = 2 * bpf_get_smp_processor_id();

    for (__u32 i = 0; i < SCRATCH_TRIES; i++) {
        __u32 index = (first + i) % config->scratch_slots;
        struct scratch *slot = bpf_map_lookup_elem(&scratch, &index);

        if (slot && __sync_lock_test_and_set(&slot->busy, 1) == 0)
            return slot;
    }
    return NULL;
}

/* Global, so that the verifier walks its loops once and not on each path into on_hit(). */
__noinline int admit_current(void)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct shared *config = shared_get();
    struct process_id id;

    return config && identify(config, task, &id) && in_scope(config, task) &&
           watch_begin(config, &id);
}

SEC("uprobe")
int probe(struct registers *regs)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct hit hit = {.regs = regs, .config = shared_get()};
    struct process_id id;

    if (!hit.config || !identify(hit.config, task, &id))
        return 0;
    hit.watch = watch_find(&id);
    if (!hit.watch && admit_current())
        hit.watch = watch_find(&id);
    if (!hit.watch)
        return 0;

    __u64 cookie = bpf_get_attach_cookie(regs);
    __u32 build = COOKIE_BUILD(cookie);
    const struct probe_layout *layout = bpf_map_lookup_elem(&layouts, &build);

    if (!layout || layout->turn != COOKIE_TURN(cookie))
        return 0;
    hit.layout = layout->words;

    struct scratch *slot = scratch_claim(hit.config);

    if (!slot) {
        count_drop(hit.config, hit.watch, 0, ~0ULL);
        return 0;
    }
    hit.event = (struct event *)slot->event;
    hit.payload = hit.event->payload;
    hit.event->process = id;
    hit.event->bias = register_pc(regs) - COOKIE_ADDRESS(cookie);
    hit.event->build = build;
    hit.event->uid = owner_of(task);
    hit.event->tid = task->pid;
    hit.event->type = EVENT_CODE;
    hit.event->site = COOKIE_SITE(cookie);
    on_hit(&hit);
    __sync_lock_test_and_set(&slot->busy, 0);
    return 0;
}
