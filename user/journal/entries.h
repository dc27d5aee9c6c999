/* The journal's entries, and the compressed stream of them that fills a segment. */
#pragma once

#include "base/zstream.h"
#include "bpf/event.h"
#include "journal/clock_readings.h"
#include "journal/segment.h"
#include "symbols/record.h"

#define JOURNAL_DIRECTORY "journal"

/* The numbers are stored. A reader skips those that it does not know. */
enum journal_type {
    JOURNAL_RECORDS = 1,
    JOURNAL_SNAPSHOT, /* part of a table as it was when the segment began */
    JOURNAL_FORK,     /* the process starts with its parent's table as of this entry */
    JOURNAL_GAP,
    JOURNAL_END,   /* exit or exec */
    JOURNAL_MARK,  /* all that happened before `time` precedes this entry */
    JOURNAL_CLOSE, /* the segment is whole */
};

/* A time in which a process's code within [start, end) may have changed unseen. */
struct gap {
    uint64_t since, until;
    uint64_t start, end;
};

/* Each type uses some of the members. */
struct journal_entry {
    enum journal_type type;
    struct process_id process, parent;
    uint64_t time;
    record_list records;
    struct gap gap;
    uint64_t dropped; /* of a gap: the events that the process has lost so far */
    struct clock_reading clocks;
};

/* Starts as {.segment.fd = -1}. */
struct entry_writer {
    struct segment segment;
    ZSTD_CCtx *stream;
    struct buffer entries;
    int error; /* the first; nothing is written after it */
};

void entry_writer_begin(struct entry_writer *writer, int directory, uint64_t time, bool continues);
void entry_writer_add(struct entry_writer *writer, const struct journal_entry *entry);
/* Returns the writer's error. */
int entry_writer_flush(struct entry_writer *writer);
void entry_writer_free(struct entry_writer *writer);

/* Records last for the call only. Returns 0 at the end, and -EBADMSG at the first damage. */
int entries_read(struct segment *segment,
                 void (*visit)(const struct journal_entry *entry, void *context), void *context);
