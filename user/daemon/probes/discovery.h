/*
 * Finds out which files the processes in scope have mapped, and tells the file table. The kernel
 * reports new mappings as they are made; a scan of all processes each minute backs that up.
 */
#pragma once

#include "capture/mapping_events.h"
#include "daemon/batch_watch.h"
#include "daemon/probes/file_table.h"
#include "daemon/probes/jit_users.h"

struct discovery {
    const struct services *services;
    struct file_table *files;
    struct jit_users jit_users;
    struct scan_queue requests;
    struct scan *scans; /* that are under way, by pid */
    task_list known;    /* as of the last scan of all, by pid */
    struct timer rescan;
    bool stopped;

    struct mapping_events events;
    struct batch_watch events_watch;
    bool listening; /* false if the kernel refuses those events */

    /* While many programs start, the events are off and all processes are scanned instead. */
    struct timer storm;
    unsigned storm_rescans_left;
    uint64_t window_start, window_programs;
    pid_t last_pid; /* of a mapping event; each change counts as a new program */
    unsigned new_programs;
};

/* From here on it takes requests, which it reads from the loop. */
void discovery_init(struct discovery *discovery, const struct services *services,
                    struct file_table *files);
void discovery_start(struct discovery *discovery);
/* No more probes go in after this. */
void discovery_stop(struct discovery *discovery);
/* Starts a scan of each process that has changed since its last one. */
void discovery_rescan(struct discovery *discovery);
