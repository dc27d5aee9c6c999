/* Most processes load the same framework, so equal metadata is kept once. Any thread may call. */
#pragma once

#include <sys/queue.h>

#include "runtimes/assembly/metadata.h"

struct shared_metadata {
    LIST_ENTRY(shared_metadata) link;
    size_t size, references;
    struct metadata parsed;
    char bytes[];
};

/*
 * Takes ownership of `fresh`, and returns a reference to it or to its equal; NULL if memory is
 * short.
 */
struct shared_metadata *shared_metadata_add(struct shared_metadata *fresh);
void shared_metadata_release(struct shared_metadata *shared);
