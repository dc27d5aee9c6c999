/*
 * The kernel reports only the mappings and names that processes get while they are sampled. This
 * makes up the records for those that they had before.
 */
#pragma once

#include "formats/perf_record.h"

/* Starts as zero, with its attr. */
struct process_records {
    const struct perf_event_attr *attr;
    uint8_t *described; /* a bit for each pid */
};

void process_records_free(struct process_records *records);
void process_records_add_kernel(const struct process_records *records, struct buffer *out);
/* Appends nothing if the records so far have described the process. */
void process_records_add(struct process_records *records, uint32_t pid, uint64_t time,
                         struct buffer *out);
/* Sees one of the kernel's records, before that is appended. */
void process_records_follow(struct process_records *records, const struct perf_event_header *record,
                            uint64_t time, struct buffer *out);
