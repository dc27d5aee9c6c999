/*
 * Watches a descriptor that can be ready a million times a second. After a wake-up it is polled
 * until it falls quiet, so that its writer pays for few wake-ups and its reader gets batches. While
 * nothing is urgent, each pause is twice the last.
 */
#pragma once

#include "daemon/loop.h"

enum batch_outcome {
    BATCH_EMPTY, /* after the longest pause, polling then ends */
    BATCH_CAN_WAIT,
    BATCH_URGENT,
};

/* Set the first three members, and leave the rest zero. */
struct batch_watch {
    enum batch_outcome (*read)(struct batch_watch *watch);
    uint64_t shortest, longest; /* of the pauses; `read` may change the longest */
    uint64_t pause;
    struct timer timer;
    struct io_watch io;
};

int batch_watch_start(struct batch_watch *watch, struct loop *loop, int fd);
