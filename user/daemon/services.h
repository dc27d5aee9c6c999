/* What every module of the daemon is given. The daemon owns all of it, and it outlasts them. */
#pragma once

#include "capture/kernel.h"
#include "daemon/demand.h"
#include "daemon/pool.h"
#include "daemon/scan_queue.h"

/* Workers may use the first two. The rest is the main thread's. */
struct services {
    const struct options *options;
    struct kernel *kernel;
    struct loop *loop;
    struct pool *pool;
    struct watermark *watermark;
    struct scan_queue *scans;
    struct demand *demand;
};
