/* Turns on and off, for one process, the capture of what only stacks need. */
#pragma once

#include "daemon/processes/process.h"

/*
 * Brings its probes for detail, and the rundowns that go with them, in line with the demand. With
 * `may_change_probes` false, as under a debugger, none go in or out. `since` is for that work.
 */
void detail_update(struct process *process, const struct demand *demand, bool may_change_probes,
                   uint64_t since);
