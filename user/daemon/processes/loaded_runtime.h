/*
 * One build as loaded in one process, and what vouches for its names. Probes tell only of code that
 * is emitted while they are in. For the rest, and after events were lost, the daemon reads the
 * runtime's own lists of its code: a rundown. A runtime that has no probes is polled by rundowns.
 */
#pragma once

#include "daemon/probes/probed_build.h"

struct loaded_runtime {
    struct instance instance; /* a worker's while the process has a job under way */
    struct probed_build *probed;
    uint64_t seen; /* when the process was last known to map it */
    bool unmapped; /* it is freed once its events are decoded */

    /* Its probes. */
    bool under_way;          /* the process is past the start-up in which it may move its code */
    uint64_t attached;       /* what its file last said; 0 if there are none */
    uint64_t probed_since;   /* its events count from this time on; 0 while they do not */
    uint64_t verified;       /* when its breakpoints were last seen to be in */
    unsigned rewrites;       /* how often they were found missing since then */
    bool had_probes;         /* ever, or by a fork */
    bool has_sent;           /* an event */
    bool asleep;             /* it has none, and is not polled either, for want of demand */
    bool suspends_file;      /* for a debugger */
    struct reason unfit;     /* why it can never have probes, or "" */
    struct reason no_probes; /* why it has none now; "" if it has, or they are on their way */

    /* Its names. */
    uint64_t unconfirmed_since; /* code may have changed unseen since then; or NEVER */
    bool was_polled;            /* that is when a rundown began */
    bool inherited;      /* its table and its doubt came from a parent or an earlier daemon */
    struct reason doubt; /* why names may be missing, or "" */
    struct reason note;  /* a copy of the instance's, for the main thread to read */

    /* Code that it shares with other processes. */
    struct shared_mapping shared; /* a copy of the instance's */
    uint64_t shared_freed;        /* when all the code there last was */
    uint64_t shared_lost;         /* until when any process that has it last lost events */
    uint64_t unseen_since;        /* one without probes may have changed it since; or NEVER */

    /* Its rundowns. */
    uint64_t rundown_asked;    /* when one last was; 0 until then */
    uint64_t rundown_since;    /* when the oldest cause of one happened; NEVER if none is due */
    bool repeats_rundown;      /* the next one is followed by another */
    unsigned rundown_failures; /* in a row */
    uint64_t next_rundown;     /* none starts before this time */
    uint64_t next_poll;        /* no poll is asked for before this time, except by `sync` */

    /* Its detail. */
    bool detail_listed;       /* since its probes for detail went in, or that is due */
    bool debug_data_listed;   /* by a rundown, since the process has been profiled */
    uint64_t detail_asked;    /* when a rundown of it last was */
    uint64_t detail_since;    /* when the oldest cause of one happened; NEVER if none is due */
    unsigned detail_failures; /* in a row */
};

struct loaded_runtime *loaded_runtime_new(struct probed_build *probed, uint64_t bias);
void loaded_runtime_free(struct loaded_runtime *runtime);

/* Its file, unless its code is not followed, or cannot be any more. */
struct probed_file *loaded_runtime_file(const struct loaded_runtime *runtime);
/* Whether an event of this time is to be decoded. If not, a rundown accounts for it. */
bool loaded_runtime_takes(const struct loaded_runtime *runtime, uint64_t time);
bool loaded_runtime_can_run_down(const struct loaded_runtime *runtime);
/* Asks for a rundown, if the runtime has one, because of something that happened at `since`. */
void loaded_runtime_ask_rundown(struct loaded_runtime *runtime, uint64_t since);
/* The same for its detail alone. */
void loaded_runtime_ask_detail(struct loaded_runtime *runtime, uint64_t since);

static inline bool loaded_runtime_is_polled(const struct loaded_runtime *runtime)
{
    return runtime->under_way && runtime->no_probes.text[0] && !runtime->asleep;
}
