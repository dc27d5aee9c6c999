/*
 * Asks running processes for what the kernel's records leave out: their containers, and the whole
 * names of their threads. Each task is asked at its first sample, and again after it has changed.
 */
#pragma once

#include "sampler/found_runtimes.h"

/* Starts as zero. */
struct task_notes {
    struct found_runtimes *runtimes; /* given, or NULL to leave threads alone */
    uint8_t *asked;                  /* a bit for each tid and kind of note */
};

void task_notes_free(struct task_notes *notes);
/* Sees one of a recording's records that is no sample. */
void task_notes_follow(struct task_notes *notes, const struct perf_event_header *record);
/*
 * Appends the notes that a sample's task lacks. If the sample is of the past, `recorded` is the
 * name that its thread had then, by which it is told from a later holder of its id.
 */
void task_notes_add(struct task_notes *notes, const struct perf_event_attr *attr,
                    struct perf_origin sample, const char *recorded, struct buffer *out);
void task_notes_add_container(struct task_notes *notes, const struct perf_event_attr *attr,
                              uint32_t pid, uint64_t time, struct buffer *out);
