/* Carrying on from the journal of the daemon before. */
#pragma once

#include "daemon/processes/process_tracker.h"

/*
 * Takes on its processes. `probes_stayed` tells whether the ring and all its probes were inherited.
 * Returns whether the journal continues, with no event lost. If it does not, a name stays only if
 * a rundown confirms it, or its process has not run since.
 */
bool restore_processes(struct process_tracker *tracker, bool probes_stayed);
