/* Hears of each new executable mapping, from a dummy perf event on each CPU. */
#pragma once

#include "base/memory.h"
#include "bpf/event.h"

struct mapping_events {
    int fd; /* readable when there is news */
    VECTOR(struct perf_event_mmap_page *) buffers;
};

/*
 * `inode` has no instance, and under overlayfs it may be the overlay's and not the real one. It is
 * NULL for anonymous or shared memory.
 */
typedef void mapping_events_callback(pid_t pid, const struct inode_id *inode, void *context);

int mapping_events_open(struct mapping_events *events);
/* While it is paused it costs other processes nothing, and hears nothing. */
void mapping_events_pause(struct mapping_events *events);
int mapping_events_resume(struct mapping_events *events);
/* Returns how many records were read, or -EOVERFLOW if some were lost. */
int mapping_events_read(struct mapping_events *events, mapping_events_callback *callback,
                        void *context);
