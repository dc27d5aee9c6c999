/*
 * Reads the kernel's ring of events, and hands each event and each loss to a listener. Where the
 * ring outlasts the daemon, events stay in it until they are journalled, so that the next daemon
 * can read them again.
 */
#pragma once

#include "daemon/batch_watch.h"
#include "daemon/services.h"

/* Embedded in its owner's struct. */
struct ring_listener {
    void (*event)(struct ring_listener *listener, const struct event *event);
    /* The process had dropped `watch->dropped` events, in all, by the time `listed`. */
    void (*dropped)(struct ring_listener *listener, const struct watch *watch, uint64_t listed);
};

/* All events before `position` had been read by `time`. */
struct ring_progress {
    uint64_t time, position;
};

struct ring_reader {
    const struct services *services;
    struct ring_listener *listener;
    struct ring *ring;
    struct batch_watch watch;
    struct watermark_source source;
    uint64_t drained;                  /* all events and drops from before this are told */
    VECTOR(struct ring_progress) held; /* what is read and not yet released, oldest first */
    uint64_t released_early; /* when it last gave up events that were not journalled; or 0 */
    struct shared counters;  /* the kernel's, as of the last drain */
};

int ring_reader_start(struct ring_reader *reader, const struct services *services,
                      struct ring_listener *listener);
/* A time before which all events have been read. It is the present, unless some are waiting. */
uint64_t ring_reader_read_until(const struct ring_reader *reader);
/*
 * Reads all that was sent before the call, unless a sender is preempted in the middle of an event.
 */
void ring_reader_drain(struct ring_reader *reader);
