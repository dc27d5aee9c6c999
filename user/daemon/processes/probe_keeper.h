/*
 * Sees to it that each runtime of one process has probes, or else is polled.
 *
 * A breakpoint kills a process that copies it elsewhere, and so does one that a debugger saves and
 * later puts back. So probes go in only once the process is under way, and come out when a debugger
 * attaches. They can also vanish, so they are checked now and then.
 */
#pragma once

#include "daemon/processes/coverage.h"
#include "daemon/processes/polling.h"
#include "daemon/processes/process_check.h"

struct probe_keeper {
    const struct services *services;
    struct process *process;
    struct coverage coverage;
    struct polling polling;
    struct timer timer;

    uint64_t asked;          /* when `sync` or a new runtime asked for a check; or NEVER */
    uint64_t began;          /* when it last got a runtime */
    uint64_t first_cpu_time; /* the process's at that time */
    uint64_t quiet_until;    /* nothing is done before this time, unless it is asked for */
    uint64_t next_check;
    uint64_t checked_cpu_time;   /* the process's; while it stays so, it is idle */
    struct process_check *check; /* under way */

    bool has_old_detail; /* its table is an earlier daemon's, whose probes for detail have gone */

    uint64_t debugged_since;  /* 0 unless a debugger is attached */
    uint64_t halted_cpu_time; /* if it was halted when last looked at; otherwise 0 */
    bool halted;              /* for long enough that its debugger has no breakpoints in it */
};

void probe_keeper_init(struct probe_keeper *keeper, struct decode_queue *queue);
/* The process has ended. */
void probe_keeper_stop(struct probe_keeper *keeper);

/* Finds or adds a runtime that the process had at `since`. NULL if it has too many. */
struct loaded_runtime *probe_keeper_load(struct probe_keeper *keeper, struct probed_build *probed,
                                         uint64_t bias, uint64_t since);
/* Drops the runtimes that it was last known to have before `time`. */
void probe_keeper_unload(struct probe_keeper *keeper, uint64_t time);
void probe_keeper_inherit(struct probe_keeper *child, const struct probe_keeper *parent,
                          uint64_t time);
void probe_keeper_restore(struct probe_keeper *keeper, const struct earlier_proof *earlier);
/* The runtime can never have probes, and nor can the others of its file. */
void probe_keeper_give_up(struct probe_keeper *keeper, struct loaded_runtime *runtime,
                          const char *why);
/* Takes note of what the kernel has just said of the process. */
void probe_keeper_note_task(struct probe_keeper *keeper, const struct task_info *task);

/* Catches up with the state of its files' probes. `since` is for the work that follows. */
void probe_keeper_update(struct probe_keeper *keeper, uint64_t since);
/* The same, after a change of probes, which may also have put its breakpoints back. */
void probe_keeper_follow(struct probe_keeper *keeper, uint64_t since);
/*
 * Has its probes checked, and what has none polled, and holds the watermark at `since` till then.
 */
void probe_keeper_ask(struct probe_keeper *keeper, uint64_t since);
/* Has it polled: at once if someone is waiting for its names, and otherwise in its turn. */
void probe_keeper_poll(struct probe_keeper *keeper, uint64_t since);
/* After a job of its queue, which may have been a rundown. */
void probe_keeper_plan_polls(struct probe_keeper *keeper);
