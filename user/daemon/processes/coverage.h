/*
 * Whether a process's changes of code are being seen, and what follows for its names when that
 * begins or ends. probe_keeper.c decides where probes go, and tells this module.
 */
#pragma once

#include "daemon/processes/decode_queue.h"

struct coverage {
    struct decode_queue *queue;

    /* The runtimes that have names in the table and are not known to be loaded. */
    runtime_name_list orphans;
    uint64_t orphaned_since;

    /* What an earlier daemon's journal said of the process; `until` is 0 if there was none. */
    struct earlier_proof {
        struct proof proof;
        uint64_t until; /* the journal has all events before this time */
        bool continues; /* and the ring has all later ones */
    } earlier;

    uint64_t cpu_time, cpu_read; /* as of the last check that found its breakpoints in */
};

void coverage_free(struct coverage *coverage);
/* For a process whose table is an earlier daemon's. */
void coverage_restore(struct coverage *coverage, const struct earlier_proof *earlier);
/* For each runtime that the process is newly found to have. */
void coverage_add_runtime(struct coverage *coverage, struct loaded_runtime *runtime);
/* Gives a forked child the parent's runtimes. */
void coverage_inherit(struct coverage *child, const struct coverage *parent, uint64_t time);

/* The runtime's probes have been sending its events since `time`. */
void coverage_begin(struct coverage *coverage, struct loaded_runtime *runtime, uint64_t time,
                    uint64_t since);
/* They no longer do, and were last known to at `time`. */
void coverage_end(struct coverage *coverage, struct loaded_runtime *runtime, uint64_t time,
                  const char *cause);
/* The process no longer has the runtime. */
void coverage_drop_runtime(struct coverage *coverage, struct loaded_runtime *runtime);
/* Withdraws the names that no loaded runtime will confirm. Only while the queue has no work. */
void coverage_withdraw_orphans(struct coverage *coverage);
/* Brings the process's proof up to date, after any of the above and after each job. */
void coverage_publish(struct coverage *coverage);
