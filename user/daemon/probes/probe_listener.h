/* What the probes tell whoever keeps track of processes, and the one thing that they ask. */
#pragma once

#include "daemon/probes/probed_build.h"

typedef VECTOR(struct sighting) sighting_list;

/* Embedded in its owner's struct. */
struct probe_listener {
    void (*build_loaded)(struct probe_listener *listener, const struct sighting *sighting,
                         struct probed_build *probed, uint64_t bias);
    /* Each known build that the process had loaded at the time `began` has just been told. */
    void (*scanned)(struct probe_listener *listener, const struct process_id *id, uint64_t began);
    /* A file's probes have gone in or out, or could not: for that pid, or if it is 0 for all. */
    void (*probes_changed)(struct probe_listener *listener, pid_t pid, uint64_t since);
    /* The build has lost its probes, so its processes' names can no longer be kept true. */
    void (*build_retired)(struct probe_listener *listener, const struct probed_build *probed,
                          const char *cause);
    /* These processes, sorted by pid, were all that were in scope at the time `listed`. */
    void (*tasks_listed)(struct probe_listener *listener, const task_list *tasks, uint64_t listed);
    /* A process has gone. Its last events count only if they are read before its probes go too. */
    void (*holder_gone)(struct probe_listener *listener);
    /* The pid of the oldest running process that has loaded the build, or 0. */
    pid_t (*oldest_user)(struct probe_listener *listener, const struct probed_build *probed);
};

/* Adds to those who wait for a job, which becomes as old as the oldest of them. */
static inline void sighting_wait(sighting_list *list, struct job *job,
                                 const struct sighting *sighting)
{
    job->pending.since = MIN(job->pending.since, sighting->since);
    VECTOR_PUSH(list, *sighting);
}
