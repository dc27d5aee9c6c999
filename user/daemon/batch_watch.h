/*
 * Watches a descriptor that can be ready a million times a second. After a wake-up it is polled
 * until it falls quiet, so that its writer pays for few wake-ups and its reader gets batches.
 */
#pragma once

#include "daemon/loop.h"

/* Set the first two members, and leave the rest zero. */
struct batch_watch {
    bool (*read)(struct batch_watch *watch); /* returns whether to keep polling */
    uint64_t interval;
    struct timer timer;
    struct io_watch io;
};

int batch_watch_start(struct batch_watch *watch, struct loop *loop, int fd);
