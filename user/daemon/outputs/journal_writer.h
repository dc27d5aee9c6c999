/*
 * Writes every change of the processes' tables to the journal. Changes gather here and go to a
 * worker now and then. If they cannot be written they are let go, and once there is room again a
 * new segment begins with a snapshot of all tables.
 */
#pragma once

#include "daemon/processes/process.h"

typedef VECTOR(struct journal_entry) journal_entry_list;

struct journal_writer {
    const struct services *services;
    const struct process_set *processes;
    struct process_observer observer;
    struct watermark_source source;
    struct timer timer;

    journal_entry_list entries; /* that wait for the next flush */
    size_t backlog;             /* their bytes */
    struct journalled_process *journalled;
    bool whole;     /* nothing has been let go since the open segment began */
    uint64_t asked; /* when the oldest `sync` began that waits for the next flush, or NEVER */
    int error;      /* why the journal is not being written, or 0 */
    struct clock_reader clocks;

    bool flushing; /* a worker has the members below */
    int directory;
    struct entry_writer segment;
    uint64_t snapshot_size;
};

/* Once the processes of the daemon before are restored. It `continues` if no event was lost. */
int journal_writer_start(struct journal_writer *writer, const struct services *services,
                         struct process_set *processes, int state_directory, bool continues);
/* Closes the segment, unless a write is stuck. */
void journal_writer_stop(struct journal_writer *writer);
/* Writes all at once, and holds the watermark at `since` until that is done. */
void journal_writer_flush(struct journal_writer *writer, uint64_t since);
