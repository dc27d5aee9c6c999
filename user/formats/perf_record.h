/* The kernel's records in a perf.data. Each is aligned, and as long as its header says. */
#pragma once

#include "binary/elf_build_id.h"
#include "formats/perf_attachment.h"
#include "formats/perf_data.h"

#define BRANCH_WORDS 3
#define PERF_RECORD_SIZE_MAX (UINT16_MAX & ~7)

/* Its pointers are into the record. What the event does not sample is zero. */
struct perf_sample {
    const struct perf_event_header *record;
    const struct perf_event *event;
    uint32_t pid, tid;
    uint64_t ip, time, period;
    const uint64_t *chain; /* leaf first, with PERF_CONTEXT_* marks */
    size_t chain_length;
    const uint64_t *branches; /* from, to and flags of each */
    size_t branch_count;
    const uint64_t *registers; /* the user's, as attr.sample_regs_user lists them */
    struct cursor stack;       /* the user's, from its stack pointer up */
    struct cursor wait_chain;  /* in place of `chain`, for perf's --off-cpu; it is not aligned */
    const char *stack_field, *stack_field_end;
};

struct perf_mapping {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint64_t inode; /* 0 if unknown */
    bool executable;
    const char *path;
    const struct elf_build_id *id; /* NULL if unknown */
};

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct perf_task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct perf_comm_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

/*
 * What we know of a task that the kernel's records do not tell. perf warns of records that it does
 * not know, so a note poses as the record of a cgroup, with an id that no cgroup has.
 */
#define PERF_NOTE_MARK 0xff6a

enum note_kind {
    NOTE_CONTAINER,   /* of a process: its id */
    NOTE_THREAD_NAME, /* in place of the kernel's, which is cut */
};

struct perf_note {
    struct perf_event_header header;
    uint32_t tid;
    uint16_t kind, mark;
    char text[];
};

/* What a record that is no sample ends with, but for its ids and its CPU. */
struct perf_origin {
    uint32_t pid, tid;
    uint64_t time;
};

/* Refuses an event whose samples have a field that we do not know, and so could misread. */
int perf_event_check(const struct perf_event *event, struct reason *reason);

/* These are false or NULL for another type of record, and for a damaged one. */
bool perf_parse_sample(const struct perf_data *data, const struct perf_event_header *record,
                       struct perf_sample *ret);
/* Only a user process's. */
bool perf_parse_mapping(const struct perf_event_header *record, struct perf_mapping *ret);
bool perf_parse_kernel_mapping(const struct perf_event_header *record, struct perf_mapping *ret);
const struct perf_attachment *perf_parse_attachment(const struct perf_event_header *record);
const struct perf_note *perf_parse_note(const struct perf_event_header *record);

/* How many records it says were lost. */
uint64_t perf_record_loss(const struct perf_event_header *record);
/* Only for a record straight from the kernel, whose event samples threads and times. */
struct perf_origin perf_record_origin(const struct perf_event_attr *attr,
                                      const struct perf_event_header *record);
/* 0 if it has none, and for a type that is not known. */
uint64_t perf_record_time(const struct perf_data *data, const struct perf_event_header *record);

static inline bool perf_is_from_user(const struct perf_event_header *record)
{
    return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}
