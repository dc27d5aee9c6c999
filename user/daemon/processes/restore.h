/* Carrying on from the journal of the daemon before. */
#pragma once

#include "daemon/processes/process_tracker.h"

/*
 * Takes on its processes. Unless the journal `continues` with no event lost, names are kept only
 * for the runtimes that have no rundown to find them again. Returns whether it does continue.
 */
bool restore_processes(struct process_tracker *tracker, bool continues);
