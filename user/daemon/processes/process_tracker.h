/*
 * Follows processes from their first sign of a runtime to their exit or exec, and owns them. It
 * listens to the ring and to the probes, and gives each process's queue its events, forks and gaps.
 */
#pragma once

#include "daemon/probes/probe_listener.h"
#include "daemon/processes/probe_keeper.h"
#include "daemon/processes/shared_code.h"

/* What the daemon before has journalled, and an inherited ring may tell again. */
struct already_journalled {
    uint64_t until;                  /* all that happened before this time */
    VECTOR(struct process_id) ended; /* all that these processes ever did */
};

/* When a new process of this user was last turned away. */
struct turned_away {
    uid_t uid;
    uint64_t time;
};

struct process_tracker {
    const struct services *services;
    struct process_set *processes;
    const struct build_set *builds;
    struct ring_reader *ring;
    struct decode_context queues;
    struct shared_code shared_code;
    struct ring_listener ring_listener;
    struct probe_listener probe_listener;
    struct demand_listener demand_listener;
    struct watermark_source source;

    struct already_journalled journalled;
    VECTOR(struct turned_away) turned_away;
    bool in_demand;  /* what demand_is_any() last said */
    uint64_t events; /* about code */
};

struct event_totals {
    uint64_t events;    /* about code */
    uint64_t dropped;   /* in the kernel and in the daemon */
    uint64_t untracked; /* life-cycle events lost, and hits of processes past PROCESSES_MAX */
};

void process_tracker_init(struct process_tracker *tracker, struct process_set *processes,
                          const struct build_set *builds, struct ring_reader *ring);
/* Takes `journalled.ended`. */
void process_tracker_skip(struct process_tracker *tracker, struct already_journalled journalled);
/*
 * Takes on a process with the table that an earlier daemon had. Its pid must have no other holder.
 */
void process_tracker_restore(struct process_tracker *tracker, const struct task_info *task,
                             const struct table *table, const struct earlier_proof *earlier);
/* Has each process's probes checked, and each that has none polled. */
void process_tracker_check_all(struct process_tracker *tracker, uint64_t since);
/* The running process of a pid, with its owner as it is now; or NULL. */
const struct process *process_tracker_refresh(struct process_tracker *tracker, pid_t pid);
struct event_totals process_tracker_totals(const struct process_tracker *tracker);
