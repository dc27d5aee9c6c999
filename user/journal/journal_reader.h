/* The journal, read back: the histories of some processes over some stretch of one boot. */
#pragma once

#include "journal/process_history.h"

struct interval {
    uint64_t since, until;
};

/* A segment, as far as its header tells. */
struct listed_segment {
    uint64_t number;
    struct segment_header header;
};

struct ending {
    struct process_id process;
    uint64_t time;
};

struct journal_reader {
    const char *state_directory;
    int directory;
    VECTOR(struct listed_segment) segments; /* oldest first */

    struct process_history *histories;
    VECTOR(struct ending) endings;   /* of the histories that were not asked for */
    VECTOR(struct interval) covered; /* when a daemon was listening */
    VECTOR(struct clock_reading) readings;
    struct reason damage; /* says where the journal was cut, or is "" */
};

struct journal_query {
    size_t first_segment; /* the first to read */
    struct interval times;
    bool (*wants)(pid_t pid, const void *context);
    const void *context;
};

/* Lists the segments, of which there may be none. */
int journal_reader_open(const char *state_directory, struct journal_reader *ret,
                        struct reason *reason);
void journal_reader_free(struct journal_reader *journal);

/* The last segment that had begun by this CLOCK_REALTIME time, or else the first. */
size_t journal_reader_segment_at(const struct journal_reader *journal, uint64_t realtime);
/* Whether its first segment's boot began after this CLOCK_REALTIME time. */
bool journal_reader_is_of_later_boot(const struct journal_reader *journal, uint64_t realtime);
static inline bool journal_reader_same_boot(const struct journal_reader *journal, size_t a,
                                            size_t b)
{
    const struct listed_segment *segments = journal->segments.items;

    return b < journal->segments.count &&
           boot_id_equal(&segments[a].header.boot, &segments[b].header.boot);
}

/* Within the boot of `segment`: the last that had begun by `time`, or else the first. */
size_t journal_reader_seek(const struct journal_reader *journal, size_t segment, uint64_t time);
/* Puts the histories in order, once their entries have been read. */
void journal_reader_prepare(struct journal_reader *journal);
/* Replaces what was read before. */
int journal_reader_read(struct journal_reader *journal, const struct journal_query *query,
                        struct reason *reason);
/* Reads one segment for the `latest` tables of the processes that outlive it. */
int journal_reader_read_latest(struct journal_reader *journal, size_t segment,
                               struct reason *reason);
/* For times on any clock, in the boot of the query's segment. It converts them in the query. */
int journal_reader_read_about(struct journal_reader *journal, enum stamp_clock clock,
                              struct journal_query *query, struct reason *reason);

/* Who held the pid at `time`, and until when that answer holds; with NEVER, who last did. */
struct process_history *journal_reader_history(const struct journal_reader *journal, pid_t pid,
                                               uint64_t time, uint64_t *ret_until);
/* How much of the interval a daemon was listening for. */
uint64_t journal_reader_coverage(const struct journal_reader *journal, struct interval interval);
/* To CLOCK_MONOTONIC, by the readings that were read. 0 if they lack that clock. */
uint64_t journal_reader_convert(const struct journal_reader *journal, enum stamp_clock clock,
                                uint64_t time);
