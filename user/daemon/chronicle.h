/*
 * Writes the journal. Changes gather here and go to a worker now and then. If they cannot be
 * written they are let go, and a new segment begins with a snapshot once there is room.
 */
#pragma once

#include "daemon/process.h"
#include "journal/entries.h"

/* Once the processes of the daemon before are taken over. */
int chronicle_start(int state_directory, bool continues);
/* Closes the segment, unless a write is stuck. */
void chronicle_stop(void);

void chronicle_record(struct process *process, const struct record *record);
void chronicle_fork(struct process *child, struct process *parent);
void chronicle_gap(struct process *process, const struct gap *gap);
void chronicle_end(struct process *process);

void chronicle_flush_soon(bool urgent);
/* Has all written at once, for a `sync` that began at `since`. */
void chronicle_flush(uint64_t since);
void chronicle_find_oldest(struct pending *oldest);
/* Why the journal is not being written, or 0. */
int chronicle_error(void);
