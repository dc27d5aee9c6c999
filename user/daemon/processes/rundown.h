/* One rundown of one loaded runtime: which is due, doing it, and what follows from its result. */
#pragma once

#include "daemon/processes/process.h"

struct rundown {
    struct loaded_runtime *runtime; /* NULL if none is due */
    uint64_t since;                 /* when its cause happened */
    uint64_t began;                 /* already set if only its interpreted methods are left */
    int result;
};

/* The one whose cause is oldest. */
struct rundown rundown_next(struct process *process);
/* On a worker. Leaves what it found in the sink, sorted by time. */
void rundown_run(struct rundown *rundown, struct target *target, struct sink *sink);
/* Returns the earliest time at which the process may have another. */
uint64_t rundown_conclude(const struct rundown *rundown, struct process *process);
