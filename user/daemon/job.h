/* Work that can block, and so runs on a worker thread. */
#pragma once

#include <sys/queue.h>

#include "daemon/watermark.h"

/* Each kind of work queues in a lane of its own, so that one kind cannot crowd out another. */
enum lane {
    LANE_DECODE,
    LANE_MAP,
    LANE_INHERITED_MAP,
    LANE_DISCOVER,
    LANE_CHECK,
    LANE_RUNDOWN,
    LANE_DETACH,
    LANE_JOURNAL,
    LANE_COPY,
    LANES,
};

/* Embedded in its owner's struct, which `run` alone may touch until `finish` is called. */
struct job {
    void (*run)(struct job *job);    /* on a worker */
    void (*finish)(struct job *job); /* on the main thread; it may free the job */
    enum lane lane;
    struct pending pending;

    uint64_t started;
    TAILQ_ENTRY(job) lane_link, thread_link;
};

TAILQ_HEAD(job_queue, job);
