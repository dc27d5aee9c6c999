/* Where a command gets a process's code from: the daemon, or the journal. Failures are logged. */
#pragma once

#include "cli/moment.h"
#include "journal/journal_reader.h"

extern const char *source_state_directory; /* as given, or NULL */

/* The state directory, with the journal of a running daemon brought up to date. */
const char *source_journal(void);
/* The pid's holder at that moment, or its last one; with `whole`, with all its history. */
struct process_history *source_life(pid_t pid, const struct moment *at, bool whole,
                                    struct journal_reader *journal);
/* Fills an empty table. */
int source_load(pid_t pid, const struct moment *at, struct table *table);
