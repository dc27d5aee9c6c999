/* A probe's copy of an object file that a runtime has built in memory, and may soon free. */
#pragma once

#include "bpf/runtimes/peek.h"

#define OBJECT_HEAD_SIZE 64
#define OBJECT_TAIL_MAX 32000 /* symbols, their names and the section headers come last */

struct object_copy {
    __u64 key; /* the runtime's own */
    __u64 address, size;
    __u32 event;     /* likewise */
    __u32 tail_size; /* 0 if nothing could be copied */
    char head[OBJECT_HEAD_SIZE];
    char tail[];
};

#ifdef __bpf__
/* Returns the size of the payload. */
static __always_inline __u64 object_copy_fill(struct object_copy *copy, __u64 address, __u64 size)
{
    __u64 tail_size = size;

    copy->address = address;
    copy->size = size;
    copy->tail_size = 0;
    PIN(tail_size);
    if (tail_size > OBJECT_TAIL_MAX)
        tail_size = OBJECT_TAIL_MAX;
    if (PEEK(NULL, address, copy->head) ||
        peek(NULL, address + size - tail_size, copy->tail, tail_size))
        return sizeof(*copy);
    copy->tail_size = tail_size;
    return sizeof(*copy) + tail_size;
}
#endif
