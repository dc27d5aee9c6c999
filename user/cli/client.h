/* Asking the daemon. Failures are logged here, with their remedies. */
#pragma once

#include "formats/control_protocol.h"
#include "symbols/table.h"
#include "target/target.h"

extern const char *client_run_directory;

/* Logs nothing. */
bool client_daemon_is_running(void);

int client_status(json_t **ret);
/*
 * Asks for the names, or the detail too, of some processes; if `pids` is NULL, of all. Then waits
 * until all that has happened so far is written out.
 */
int client_sync(const pid_list *pids, bool detail, uint64_t timeout);
/* Waits for the journal alone, and has no process checked or polled, which is much cheaper. */
int client_sync_journal(uint64_t timeout);
/* Fills an empty table. -ESRCH, which is not logged, if the daemon has no such process. */
int client_symbols(pid_t pid, struct table *table);
