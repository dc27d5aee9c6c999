/*
 * Names from the perf map or the jitdump that a process writes itself. They serve a process whose
 * runtime the daemon does not know, and are given the form of a history from the journal.
 */
#pragma once

#include "journal/process_history.h"
#include "target/target.h"

/* Zero has none. */
struct own_names {
    VECTOR(struct own_file) files;
};

void own_names_free(struct own_names *own);
/* Opens the running process's file, if it has one, so that this outlasts the process. */
void own_names_hold(struct own_names *own, struct target *target, const mapping_list *mappings);
/* What the file of that time's holder of the pid said at the first call; or NULL. */
struct process_history *own_names_read(struct own_names *own, pid_t pid, uint64_t time);
/* For a live reader: files that have grown are read again. Earlier results do not outlast it. */
void own_names_renew(struct own_names *own);
