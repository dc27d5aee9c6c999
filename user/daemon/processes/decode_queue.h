/*
 * From one process's events to its table. Events wait here in order, and one job at a time either
 * decodes some of them or does a rundown. So no process can hold up another.
 */
#pragma once

#include "daemon/processes/process.h"
#include "daemon/processes/ring_reader.h"

struct decode_queue;

/* What the queues of all processes share. Set the first four members. */
struct decode_context {
    const struct services *services;
    struct ring_reader *ring;
    /* A job has finished, which may have changed what vouches for the process's names. */
    void (*progressed)(struct decode_queue *queue);
    /* The queue's process has ended and all its work is done. The callee may free both. */
    void (*finished)(struct decode_queue *queue);
    size_t queued_bytes;
    uint64_t lost; /* events that were given up */
};

struct decode_queue {
    struct decode_context *context;
    struct process *process;
    struct timer timer;
    bool busy;            /* a job is under way */
    uint64_t busy_since;  /* when its cause happened */
    bool awaiting_parent; /* the events from before its fork are still being decoded */

    TAILQ_HEAD(event_batch_list, event_batch) batches;
    size_t queued_bytes;
    uint64_t backlog_time; /* of CPU, spent on decoding since the queue was last empty */
    uint64_t shed_time;    /* when its waiting events, or its parent's, were last given up */

    /* What a rundown found. It is merged by time with the events that came meanwhile. */
    record_list found;
    size_t found_merged;
    uint64_t found_since;
};

void decode_queue_init(struct decode_queue *queue, struct decode_context *context,
                       struct process *process);

/* These only queue work; decode_queue_wake() starts it. */
void decode_queue_add_event(struct decode_queue *queue, struct loaded_runtime *runtime,
                            const struct event *event);
/* Counts an event that cannot be decoded, and makes a gap of it. */
void decode_queue_lose_event(struct decode_queue *queue, const struct event *event,
                             const char *cause);
/* Withdraws the names that the gap puts in doubt, and repairs them where there is a rundown. */
void decode_queue_add_gap(struct decode_queue *queue, const struct gap *gap, const char *cause);
/* Keeps the events that came before now apart from those that come later. */
void decode_queue_add_break(struct decode_queue *queue);
/* The child gets the parent's table as it was at `time`. */
void decode_queue_add_fork(struct decode_queue *parent, struct decode_queue *child, uint64_t time);

/* Takes effect from the loop. */
void decode_queue_wake(struct decode_queue *queue);
/* Whether what happened before `time` has yet to reach its table. */
bool decode_queue_is_behind(const struct decode_queue *queue, uint64_t time);
void decode_queue_find_oldest(const struct decode_queue *queue, struct pending *oldest);
