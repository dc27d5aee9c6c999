/*
 * The runtimes of the processes whose heaps jitsym reads itself, without the daemon. It also tells
 * the sampler's BPF program how to find each process's interpreted frames.
 */
#pragma once

#include <uthash.h>

#include "formats/perf_record.h"
#include "runtimes/runtime.h"
#include "sampler/events.h"

struct found_process {
    uint32_t pid;
    uint64_t since; /* tells it from the pid's earlier programs */
    bool inspected;
    struct target target;
    struct instance instances[HEAP_RUNTIMES]; /* without a build where it has none */
    runtime_thread_list threads;              /* as last listed */
    uint64_t next_listing;                    /* when they may be listed again */
    UT_hash_handle hh;
};

/* Starts as zero. */
struct found_runtimes {
    struct sampling_events *events; /* given, or NULL if nothing is being sampled */
    struct found_file *files;
    struct found_process *processes;
};

void found_runtimes_free(struct found_runtimes *set);
/* Looks for runtimes in a process, unless it has mapped no file since the last look. */
struct found_process *found_runtimes_of(struct found_runtimes *set, uint32_t pid);
/* Sees one of the kernel's records that is no sample. */
void found_runtimes_follow(struct found_runtimes *set, const struct perf_event_header *record);
/* Keeps the memory bounded. */
void found_runtimes_trim(struct found_runtimes *set);
