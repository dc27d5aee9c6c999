/*
 * Hears of each new executable mapping, from dummy perf events on each CPU. A wake-up costs the
 * process far more than its record does, and a JIT may change its pages' protection ten thousand
 * times a second. So the records are read from buffers that are silent. Beside each is an alarm: a
 * small ring that wakes us for each record until it is full, and is emptied only when all is quiet.
 */
#pragma once

#include "base/memory.h"
#include "bpf/event.h"

typedef VECTOR(struct perf_event_mmap_page *) perf_ring_list;

struct mapping_events {
    int fd; /* readable when there is news */
    perf_ring_list buffers, alarms;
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
/*
 * Returns about how many records there were, or -EOVERFLOW if some were lost. Only after it has
 * returned 0 is `fd` sure to tell of the next.
 */
int mapping_events_read(struct mapping_events *events, mapping_events_callback *callback,
                        void *context);
