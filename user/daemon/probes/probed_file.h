/*
 * A file that holds a runtime, and its probes: one set for all processes, or with --pid one set for
 * each. The listener hears of a process that maps the file once the probes that cover it are in.
 */
#pragma once

#include "daemon/probes/probe_listener.h"
#include "daemon/probes/saved_probes.h"

struct probed_file {
    const struct services *services;
    struct probe_listener *listener;
    char *path;
    struct inode_id inode;
    uid_t uid; /* whose process brought it in */
    int fd;
    bool leased;                /* `fd` holds a read lease, which makes a writer wait for us */
    bool foreign;               /* it was opened through another mount namespace */
    struct process_id supplier; /* through whose mounts it was opened */
    bool turn;                  /* only the probe sets that have this turn send events */
    struct saved_probes saved;
    VECTOR(struct probed_build *) builds;
    LIST_HEAD(, probe_set) sets;
    struct reason failure; /* of the latest attach, or "" */
    unsigned jobs;
    bool retired;
};

/* Takes the inspection's builds, descriptor and path. */
struct probed_file *probed_file_new(struct build_set *builds, struct probe_listener *listener,
                                    struct inspection *inspection, uid_t uid);
/* The same, for a file whose probes an earlier daemon left in place. */
struct probed_file *probed_file_restore(struct build_set *builds, struct probe_listener *listener,
                                        const struct restored_file *restored);
/* Sees to it that the process has probes, and then tells the listener. */
void probed_file_serve(struct probed_file *file, const struct sighting *sighting);
/* For a file that is to have no probes. */
void probed_file_close(struct probed_file *file);
/* Takes the probes out and then frees the file. `cause` is what its processes are told. */
void probed_file_retire(struct probed_file *file, const char *cause);

/* Whether it keeps busy the mounts of a container that may have ended. */
bool probed_file_is_orphaned(const struct probed_file *file);
/* Moves an orphan's probes to another opening of the same file, whose descriptor it takes. */
void probed_file_move(struct probed_file *file, struct inspection *inspection);

/* Whether someone is waiting on the lease to open it for writing. */
bool probed_file_has_writer(const struct probed_file *file);
/* Takes out the probes of pids that have gone. Returns whether the file is in use. */
bool probed_file_sweep(struct probed_file *file);
/* Whether a later process is likely to use it, and holding it stands in nobody's way. */
bool probed_file_is_worth_keeping(const struct probed_file *file);
