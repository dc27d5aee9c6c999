/*
 * A file that holds a runtime, and its sets of probes.
 *
 * If the runtime has a rundown, each process gets a set of its own, when the tracker asks for it.
 * So a process that is still starting, or that cannot take probes, can be left out. Otherwise no
 * event may be missed, and one set for all processes goes in as soon as the file is seen; with
 * --pid that is one for each pid. A process that is being profiled gets a second set, for detail.
 */
#pragma once

#include "daemon/probes/probe_listener.h"
#include "daemon/probes/probe_set.h"

struct probed_file {
    const struct services *services;
    struct probe_listener *listener;
    char *path;
    struct inode_id inode;
    uid_t uid; /* whose process brought it in */
    int fd;
    int lease;                  /* what file_lease() last gave */
    bool foreign;               /* it was opened through another mount namespace */
    struct process_id supplier; /* through whose mounts it was opened */
    probed_build_list builds;
    uint32_t first_id; /* of those builds, whose ids follow one another */

    bool waits_for_start; /* each process gets probes of its own, once it is under way */
    bool turn;            /* only the sets that have this turn send events */
    LIST_HEAD(, probe_set) sets;
    char *saved_name;

    unsigned suspensions;  /* no probes go in while there are any */
    struct reason failure; /* of the latest attach, or "" */
    struct timer retry;    /* none is tried while this is set */
    bool retired;
};

/* Takes the inspection's builds, descriptor and path. */
struct probed_file *probed_file_new(struct build_set *builds, struct probe_listener *listener,
                                    struct inspection *inspection, uid_t uid);
/* The same, for a file whose probes an earlier daemon left in place. */
struct probed_file *probed_file_restore(struct build_set *builds, struct probe_listener *listener,
                                        const struct restored_file *restored);
/* Tells the listener of the builds that were sighted. */
void probed_file_notice(struct probed_file *file, const struct sighting *sighting);
/* For a file that is to have no probes. */
void probed_file_close(struct probed_file *file);
/* Takes the probes out and then frees the file. `cause` is what its processes are told. */
void probed_file_retire(struct probed_file *file, const char *cause);

/* Since when the probes that cover the process have been in; 0 if they are not. */
uint64_t probed_file_attached(const struct probed_file *file, const struct process_id *id);
/* Has them put in, unless they are. Returns NULL, or why that cannot be done for now. */
const char *probed_file_request(struct probed_file *file, const struct process_id *id, uid_t uid,
                                uint64_t since);
/* Takes out the probes that are the process's own. */
void probed_file_release(struct probed_file *file, const struct process_id *id);
/*
 * Has the process's probes for detail put in, unless they are. Returns false while they are on
 * their way. If they cannot go in, the process does without.
 */
bool probed_file_request_detail(struct probed_file *file, const struct process_id *id, uid_t uid,
                                uint64_t since);
void probed_file_release_detail(struct probed_file *file, const struct process_id *id);
/* Has the kernel write the breakpoints again, into a process that has lost them. */
void probed_file_rewrite(struct probed_file *file, const struct process_id *id, uid_t uid,
                         uint64_t since);
bool probed_file_is_rewriting(const struct probed_file *file, const struct process_id *id);
/*
 * Takes out all probes, beginning with those of `first`, until each call has been matched. While
 * the kernel has a probe at an address for any process, it keeps a debugger's breakpoint there from
 * firing.
 */
void probed_file_suspend(struct probed_file *file, const struct process_id *first);
void probed_file_resume(struct probed_file *file);

/* Whether it keeps busy the mounts of a container that may have ended. */
bool probed_file_is_orphaned(const struct probed_file *file);
/* Moves an orphan to another opening of the same file, whose descriptor it takes. */
void probed_file_move(struct probed_file *file, struct inspection *inspection);

/* Whether someone is waiting on the lease to open it for writing. */
bool probed_file_has_writer(const struct probed_file *file);
/* Takes out the probes that no process has any use for. Returns whether the file is in use. */
bool probed_file_sweep(struct probed_file *file);
/* Whether a later process is likely to use it, and holding it stands in nobody's way. */
bool probed_file_is_worth_keeping(const struct probed_file *file);
