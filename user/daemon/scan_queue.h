/*
 * Requests to look at the files that processes map. Anyone may add one; only discovery reads them.
 */
#pragma once

#include "daemon/loop.h"
#include "daemon/watermark.h"

struct scan_request {
    pid_t pid;
    uint64_t since; /* when its cause happened; NEVER if `sync` need not wait for it */
};

typedef VECTOR(struct scan_request) scan_request_list;

struct scan_queue {
    scan_request_list processes;
    bool all;            /* something was missed, so every process is to be looked at again */
    bool changed;        /* the same for those that are new, or have mapped something */
    bool sweep;          /* a probed file may have lost its last user */
    struct timer reader; /* discovery's: it is set whenever there is a request */
    struct watermark_source source;
};

void scan_queue_start(struct scan_queue *queue, struct loop *loop,
                      void (*read)(struct timer *reader));
void scan_queue_add(struct scan_queue *queue, pid_t pid, uint64_t since);
void scan_queue_add_all(struct scan_queue *queue);
void scan_queue_add_changed(struct scan_queue *queue);
void scan_queue_add_sweep(struct scan_queue *queue);
