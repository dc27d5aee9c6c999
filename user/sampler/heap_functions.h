/*
 * Names the interpreted functions that the sampler's BPF program finds. Each is read once, right
 * after its first sample, and gets a range of addresses by which the recording then refers to it.
 */
#pragma once

#include "sampler/found_runtimes.h"
#include "symbols/frame.h"

/* Starts as zero, but for the first two members. */
struct heap_functions {
    const struct perf_event_attr *attr;
    struct found_runtimes *runtimes;
    struct heap_function *functions;
    uint64_t used;                   /* of the addresses */
    uint64_t unknown[HEAP_RUNTIMES]; /* for a function that could not be read; 0 until one is met */
};

void heap_functions_free(struct heap_functions *set);

/* Translates a sample's frames. The records of functions that are new are appended to `out`. */
void heap_functions_resolve(struct heap_functions *set, struct perf_origin sample,
                            const struct heap_frame *frames, size_t count,
                            interpreted_frame_list *ret, struct buffer *out);
/* Keeps the memory bounded. Call it only while no frames wait to be written. */
void heap_functions_trim(struct heap_functions *set);
