/* When the runtimes of one process get a rundown in place of events, or again after a failure. */
#pragma once

#include "daemon/processes/process.h"
#include "daemon/services.h"

/* Set the first two members. */
struct polling {
    const struct services *services;
    struct process *process;
    uint64_t cpu_time; /* the process's at the last poll; while it stays so, it is idle */
};

/*
 * Asks for the rundowns that are due, or for all polls if someone has `asked` at a time that is not
 * NEVER. `cpu_time` is the process's. Returns when more are due.
 */
uint64_t polling_run(struct polling *polling, uint64_t asked, uint64_t cpu_time);
/* After a rundown may have ended. Returns when the next is due. */
uint64_t polling_plan(const struct polling *polling);
