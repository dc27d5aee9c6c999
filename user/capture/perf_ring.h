/* The buffer through which the kernel hands over a perf event's records. */
#pragma once

#include <linux/perf_event.h>

#include "base/memory.h"

static inline uint64_t perf_ring_head(const struct perf_event_mmap_page *ring)
{
    return __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE);
}

static inline void perf_ring_release(struct perf_event_mmap_page *ring, uint64_t position)
{
    __atomic_store_n(&ring->data_tail, position, __ATOMIC_RELEASE);
}

static inline void perf_ring_copy(const struct perf_event_mmap_page *ring, uint64_t position,
                                  void *ret, size_t size)
{
    const char *data = (const char *)ring + ring->data_offset;
    size_t offset = position % ring->data_size, first = MIN(size, ring->data_size - offset);

    memcpy(mempcpy(ret, data + offset, first), data, size - first);
}
