/*
 * Decides which jobs run when. Each lane runs a few at a time. A job that has run for a second
 * counts as stalled and makes room for another, so a stuck target delays only its own user.
 */
#pragma once

#include "daemon/worker_threads.h"

struct pool {
    struct worker_threads *threads;
    unsigned busy_threads;
    struct job_queue waiting[LANES], running[LANES];
    struct timer retry;
    struct watermark_source source;
};

int pool_start(struct pool *pool, struct loop *loop);
void pool_submit(struct pool *pool, struct job *job);
/* Whether one of the user's jobs is stalled. */
bool pool_is_stalled(const struct pool *pool, uid_t uid);
