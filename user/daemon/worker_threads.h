/* The threads behind the pool. They are started as they are needed, and last until the exit. */
#pragma once

#include "daemon/job.h"
#include "daemon/loop.h"

struct worker_threads;

/* `done` is called from the loop, with the jobs that have run, linked by their `thread_link`. */
int worker_threads_new(struct loop *loop, void (*done)(void *context, struct job_queue *jobs),
                       void *context, struct worker_threads **ret);
/* Sees to it that there are this many threads. False if no more can be started. */
bool worker_threads_reserve(struct worker_threads *threads, unsigned count);
void worker_threads_run(struct worker_threads *threads, struct job *job);
