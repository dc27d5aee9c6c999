/*
 * From a process's events to its table. Events wait in its inbox, and one job at a time decodes
 * them or runs it down, so each process is served in order and none can hold up another.
 */
#pragma once

#include "daemon/process.h"
#include "journal/entries.h"

/* These only queue work; pipeline_wake() starts it. */
void pipeline_add_event(struct process *process, struct use *use, const struct event *event);
/* Withdraws the names that the gap puts in doubt, and repairs them where there is a rundown. */
void pipeline_add_gap(struct process *process, const struct gap *gap, const char *cause);
/* The child gets the parent's table as it was at `time`. */
void pipeline_add_fork(struct process *parent, struct process *child, uint64_t time);
/* Accounts for the code from before now. */
void pipeline_cover(struct process *process, struct use *use, uint64_t since);

/* Takes effect from the event loop, where a process that has ended is freed once it is done. */
void pipeline_wake(struct process *process);
void pipeline_find_oldest(struct pending *oldest);
