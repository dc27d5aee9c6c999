/* Asking the daemon. Failures are logged here, with their remedies. */
#pragma once

#include "formats/control_protocol.h"
#include "symbols/table.h"

extern const char *client_run_directory;

/* Logs nothing. */
bool client_daemon_is_running(void);

int client_status(json_t **ret);
int client_sync(uint64_t timeout);
/* Fills an empty table. -ESRCH, which is not logged, if the daemon has no such process. */
int client_symbols(pid_t pid, struct table *table);
