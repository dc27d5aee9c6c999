/* One program image of one process as the journal tells it, and its table at each instant. */
#pragma once

#include <uthash.h>

#include "journal/entries.h"
#include "symbols/table.h"

/* A rundown's load, and the time from which nothing shows that its range had another owner. */
struct inference {
    uint64_t since;
    struct record record;
};

struct process_history {
    struct process_id id;
    uint64_t ended;            /* NEVER if the journal does not say */
    const char *runtime;       /* of its first symbol, or NULL */
    struct table latest;       /* as of the last entry that was read */
    struct proof proof;        /* likewise */
    uint64_t snapshot_segment; /* the number of the last segment that had a snapshot of it */
    uint64_t resumed;          /* when the last snapshot was taken that followed a hole; or 0 */

    /* For a process that was asked for, within the times that were asked for. */
    bool wanted;
    struct table table;  /* before those times, until history_advance() is called */
    record_list records; /* by time */
    VECTOR(struct gap) gaps;
    VECTOR(struct inference) inferences; /* by `since` */

    uint64_t now;
    size_t records_done, inferences_done;
    struct table inferred;
    UT_hash_handle hh;
};

void history_free(struct process_history *history);
/* Once all its records are in. */
void history_prepare(struct process_history *history);

/* Time does not go back: for an earlier one, only code that has not changed since is found. */
void history_advance(struct process_history *history, uint64_t time);
/* Advances, and frees what only earlier times need. After more records, prepare it again. */
void history_forget_before(struct process_history *history, uint64_t time);
/* The code that is there now, or NULL. If the range's time is still to come, it is inferred. */
const struct range *history_find(const struct process_history *history, uint64_t address);
/* A table of all that history_find() finds. */
struct table history_table(const struct process_history *history);
/* Whether nothing happened to a range after it came and until `time`. */
bool history_range_is_unchanged(const struct process_history *history, const struct range *range,
                                uint64_t time);
