/*
 * The files that processes execute, by real inode. Each is inspected once. One that holds a runtime
 * is probed until it is about to change, or has long had no user.
 */
#pragma once

#include "daemon/probes/probed_file.h"

#define PLAIN_FILES 509

struct file {
    struct inode_id inode;
    uint64_t change_time;
    uint64_t seen;   /* when a process was last found to map it */
    uid_t uid;       /* whose process brought it in */
    bool orphaned;   /* it is to be opened again, through the next process that is seen to map it */
    bool over_limit; /* it holds a runtime, and gets no probes since its user has too many */
    struct inspection_job *inspecting; /* while it is being inspected */
    struct probed_file *probed;        /* if it holds a runtime */
    int watch;                         /* the inotify watch on a probed file, or -1 */
    UT_hash_handle hh;
};

/* What one user's processes have brought in. Root has no limit. */
struct file_quota {
    uid_t uid;
    unsigned inspecting, probed;
};

struct file_table {
    const struct services *services;
    struct build_set *builds;
    struct probe_listener *listener;
    struct file *files; /* oldest first */
    VECTOR(struct file_quota) quotas;
    uint64_t inspected; /* how many, since the start */
    struct timer sweep;

    /* Three ways to learn that a probed file is being written. */
    int inotify;
    struct io_watch modified, lease_broken;
    struct timer lease_check;

    /*
     * Files that were lately seen to hold no runtime, as the kernel's news of mappings names them.
     */
    struct {
        struct inode_id inode;
        uint64_t seen;
    } plain[PLAIN_FILES];
    uint64_t failure_logged; /* when an inspection's failure last was */
};

/* SIGIO must be blocked. */
int file_table_start(struct file_table *table, struct build_set *builds,
                     struct probe_listener *listener);
/*
 * Takes over the probes that the daemon before saved. Returns whether no event can have been lost.
 */
bool file_table_restore(struct file_table *table);
void file_table_notice(struct file_table *table, const struct sighting *sighting);
/* Whether the file was lately seen to hold no runtime. */
bool file_table_is_plain(const struct file_table *table, const struct inode_id *inode);
/* Shortly, lets go of the files and probes that are no longer needed. */
void file_table_sweep_soon(struct file_table *table);

/* Steps through the files that hold a runtime, from NULL. */
const struct file *file_table_next(const struct file_table *table, const struct file *file);
