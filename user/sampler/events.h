/*
 * The sampler's side in the kernel: its perf events, the BPF program that runs on them, and a ring
 * for each CPU. Each ring belongs to a channel, an event through which that program writes.
 */
#pragma once

#include "base/log.h"
#include "bpf/sample_copy.h"
#include "capture/perf_ring.h"
#include "formats/perf_data.h"
#include "target/process_scope.h"

struct sampler_options {
    struct process_scope scope;
    unsigned frequency; /* of each running thread, in Hz */
    bool by_clock;      /* even where the processor can count its cycles */
    bool off_cpu;       /* a sample is taken whenever a thread stops running */
    size_t ring_size;   /* a power of two */
    bool names_threads; /* by their runtimes, where the kernel cuts a name */
};

struct cpu_ring {
    int cpu, channel;
    struct perf_event_mmap_page *ring;
};

/* Starts as zero. */
struct sampling_events {
    struct perf_event_attr attr, channel_attr;
    const char *name; /* of the event, as perf knows it */
    struct sampler_bpf *program;
    size_t ring_size;
    VECTOR(struct cpu_ring) cpus;
    VECTOR(int) fds;
    size_t ended; /* so many of them, from the first, have lost all their threads */
};

/* The events are left off. `pids` are the scope's processes. */
int sampling_events_open(struct sampling_events *events, const struct sampler_options *options,
                         const pid_list *pids, struct reason *reason);
void sampling_events_free(struct sampling_events *events);
void sampling_events_switch(struct sampling_events *events, bool on);

/* With `whole` off, only enough of a stack is copied to tell which function is running. */
void sampling_events_copy_stacks(struct sampling_events *events, bool whole);
/* A NULL guide takes the process's away. */
void sampling_events_guide(struct sampling_events *events, uint32_t pid,
                           const struct heap_guide *guide);

/* How many samples have found their ring full. */
uint64_t sampling_events_lost(const struct sampling_events *events);
/* For a scope of pids: whether they and all their descendants have ended. */
bool sampling_events_have_ended(struct sampling_events *events);
/*
 * Waits until a ring is filling up, a signal comes, the time is over or `fd` can be read. Returns
 * whether it can.
 */
bool sampling_events_wait(struct sampling_events *events, int fd, uint64_t timeout);
