/*
 * One rundown in one process: which is due, doing it, and what follows from its result.
 *
 * If probes have vouched for the table all along, a rundown only adds to it. After a time without
 * them it also confirms: each name that it does not find again is withdrawn, as of the start of
 * that time, so that no sample between two rundowns that disagree has a name.
 */
#pragma once

#include "daemon/processes/process.h"

/* By when code that was being emitted as the probes went in is in its runtime's lists. */
#define RUNDOWN_SETTLING_TIME (50 * MILLISECOND)

struct rundown {
    struct loaded_runtime *runtime; /* NULL if none is due */
    uint64_t since;                 /* when its cause happened */
    bool confirms;
    bool lists_names, lists_detail;
    bool lists_debug_data; /* of the code whose events came while nobody profiled */
    /* Names do not tell which copy of a runtime they are from, so to confirm it lists them all. */
    VECTOR(struct loaded_runtime *) others;
    uint64_t began;
    uint64_t cpu_time;
    int result;
    bool others_failed;
};

/* The one whose cause is oldest. A runtime's detail waits for its names. */
struct rundown rundown_next(struct process *process);
/* Before it is run. */
void rundown_prepare(struct rundown *rundown, const struct process *process);
/* On a worker. Leaves what it found in the sink, sorted by time. */
void rundown_run(struct rundown *rundown, struct target *target, struct sink *sink);
/* Withdraws what it could not confirm, and decides when the next may be. `found` is not applied. */
void rundown_conclude(struct rundown *rundown, struct process *process, const record_list *found);
