/*
 * A record of our own in a recording that jitsym's sampler has made. It holds what a sample has no
 * room for, and comes just before that sample. `inject` takes these out, since perf knows none.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/memory.h"

#define PERF_RECORD_ATTACHMENT 0x6a73
#define ATTACHMENT_SIZE_MAX (60 * KIB)

enum attachment_kind {
    ATTACHMENT_STACK,    /* the next bytes of the stack, from the stack pointer up */
    ATTACHMENT_FRAMES,   /* the next interpreted_frames */
    ATTACHMENT_FUNCTION, /* the next bytes of batches that load functions, for later samples too */
    ATTACHMENT_FROZEN,   /* the next bytes of frames on a heap that an unwinder reads */
    ATTACHMENT_KINDS,
};

struct perf_attachment {
    struct perf_event_header header;
    uint32_t kind, size;
    char data[];
};
