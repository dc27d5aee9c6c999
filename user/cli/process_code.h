/* Where a command gets a process's code from: the daemon, or the journal. Failures are logged. */
#pragma once

#include "cli/moment.h"
#include "journal/journal_reader.h"
#include "target/target.h"

extern const char *process_code_directory; /* as given, or NULL */

/*
 * The state directory, with the journal of a running daemon brought up to date. That includes the
 * detail of these processes, in case the daemon has not noticed that they were profiled.
 */
const char *process_code_sync_journal(const pid_list *profiled);
/*
 * The history of the process that had the pid at that moment, or that had it last. With `whole`
 * it goes back to the process's start, and has its machine code if the process still runs.
 */
struct process_history *process_code_history(pid_t pid, const struct moment *at, bool whole,
                                             struct journal_reader *journal);
/* Fills an empty table. */
int process_code_load(pid_t pid, const struct moment *at, struct table *table);
