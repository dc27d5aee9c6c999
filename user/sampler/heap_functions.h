/*
 * Tells the sampler's BPF program how to find each process's interpreted frames, and names the
 * functions that it finds. Each is read once, right after its first sample, and gets a range of
 * addresses by which the recording then refers to it.
 */
#pragma once

#include "formats/perf_record.h"
#include "sampler/events.h"
#include "symbols/frame.h"

/* Starts as zero, with its events. */
struct heap_functions {
    struct sampling_events *events;
    struct heap_file *files;
    struct heap_process *processes;
    struct heap_function *functions;
    uint64_t used;                   /* of the addresses */
    uint64_t unknown[HEAP_RUNTIMES]; /* for a function that could not be read; 0 until one is met */
};

void heap_functions_free(struct heap_functions *set);
/* Looks for interpreters in a process, unless it has mapped no file since the last look. */
void heap_functions_inspect(struct heap_functions *set, uint32_t pid);
/* Sees one of the kernel's records that is no sample. */
void heap_functions_follow(struct heap_functions *set, const struct perf_event_header *record);

/* Translates a sample's frames. The records of functions that are new are appended to `out`. */
void heap_functions_resolve(struct heap_functions *set, struct perf_origin sample,
                            const struct heap_frame *frames, size_t count,
                            interpreted_frame_list *ret, struct buffer *out);
/* Keeps the memory bounded. Call it only while no frames wait to be written. */
void heap_functions_trim(struct heap_functions *set);
