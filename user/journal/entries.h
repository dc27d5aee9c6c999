/* The journal's entries, and the compressed stream of them that fills a segment. */
#pragma once

#include "base/clock.h"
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
    JOURNAL_END,    /* exit or exec */
    JOURNAL_MARK,   /* all that happened before `time` precedes this entry */
    JOURNAL_CLOSE,  /* the segment is whole */
    JOURNAL_SHARED, /* part of a snapshot: its ranges in [gap.start, gap.end) are those of `parent`
                     */
    JOURNAL_PROOF,
    JOURNAL_TYPE_END,
};

/* A time in which a process's code within [start, end) may have changed unseen. */
struct gap {
    uint64_t since, until;
    uint64_t start, end;
};

/* What vouches for a process's names, beyond the records themselves. */
struct proof {
    /* Its code may have changed unseen since then, until a rundown says how; or NEVER. */
    uint64_t unconfirmed_since;
    /*
     * It had used this much CPU time at that moment. If it has used no more, nothing has changed.
     */
    uint64_t cpu_time, cpu_read; /* both 0 if unknown */
    bool complete;               /* the runtimes that have no rundown have missed nothing */
};

#define NO_PROOF ((struct proof){.unconfirmed_since = NEVER})

/* Each type uses some of the members. */
struct journal_entry {
    enum journal_type type;
    struct process_id process, parent;
    uint64_t time;
    record_list records;
    struct gap gap;
    uint64_t dropped; /* of a gap: the events that the process has lost so far */
    struct clock_reading clocks;
    struct proof proof;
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

/* Embedded in its owner's struct. */
struct entry_visitor {
    /* Whether to decode a process's records. If not, its entries come without them. */
    bool (*wants_records)(struct entry_visitor *visitor, const struct process_id *process);
    /* Records last for the call only. */
    void (*visit)(struct entry_visitor *visitor, const struct journal_entry *entry);
};

/* Returns 0 at the end, and -EBADMSG at the first damage. */
int entries_read(struct segment *segment, struct entry_visitor *visitor);
/* The same, from where an earlier call with this stream has left the segment. */
int entries_read_on(struct segment *segment, ZSTD_DCtx *stream, struct entry_visitor *visitor);
