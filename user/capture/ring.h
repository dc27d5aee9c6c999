/*
 * The reading end of the BPF ring buffer. libbpf's reader hides the positions, which are needed to
 * tell when all that was sent before some moment has been read.
 */
#pragma once

#include "base/memory.h"
#include "bpf/event.h"

struct ring {
    int fd; /* borrowed; readable when an event follows all that was released */
    uint64_t *consumer;
    const uint64_t *producer;
    const char *data;
    uint64_t size;
    uint64_t position; /* of the next event */
};

int ring_open(struct ring *ring, int fd, uint64_t size);
/* The position after all that has been sent so far. */
uint64_t ring_end(const struct ring *ring);
/* The next event before `end`; NULL also while its sender is still writing it. */
const struct event *ring_next(struct ring *ring, uint64_t end);
/* Gives the space before `position` back to the kernel, unless it has it already. */
void ring_release(struct ring *ring, uint64_t position);

static inline uint64_t ring_released(const struct ring *ring)
{
    return *ring->consumer;
}
