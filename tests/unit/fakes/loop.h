/*
 * Stands in for daemon/loop.c and daemon/worker_threads.c. There is one thread, and of all that
 * could happen next, the test's seed chooses what does.
 */
#pragma once

#include "daemon/worker_threads.h"

struct fake_watch {
    struct io_watch *watch;
    int fd;
    bool paused;
};

struct loop {
    VECTOR(struct timer *) timers;
    VECTOR(struct fake_watch) watches;
    VECTOR(struct job *) started, finished;
    void (*done)(void *context, struct job_queue *jobs);
    void *context;

    /* For the test to set; both are optional. */
    bool (*is_readable)(int fd);
    bool (*is_stuck)(const struct job *job); /* it does not run, for now */
};

/* Fires one timer or watch, or runs or finishes one job. False if nothing is due. */
bool fake_loop_step(struct loop *loop);
/* Moves the clock on to the next timer, or to `limit` if that comes first. */
void fake_loop_sleep(struct loop *loop, uint64_t limit);
void fake_loop_run_for(struct loop *loop, uint64_t duration);
