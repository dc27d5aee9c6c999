#include "capture/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>

#include "base/log.h"

int ring_open(struct ring *ring, int fd, uint64_t size)
{
    long page = sysconf(_SC_PAGESIZE);
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (consumer == MAP_FAILED)
        return last_error();

    /* The kernel maps the data twice, so that no event wraps. One event's worth will do. */
    uint64_t wrap = MIN(size, roundup(2UL * EVENT_PAYLOAD_MAX, page));
    char *producer = mmap(NULL, page + size + wrap, PROT_READ, MAP_SHARED, fd, page);

    if (producer == MAP_FAILED) {
        int r = last_error();

        munmap(consumer, page);
        return r;
    }
    *ring =
        (struct ring){fd, consumer, (void *)producer, producer + page, size, *(uint64_t *)consumer};
    return 0;
}

uint64_t ring_end(const struct ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

const struct event *ring_next(struct ring *ring, uint64_t end)
{
    while (ring->position < end) {
        const char *header = ring->data + (ring->position & (ring->size - 1));
        uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);

        if (length & BPF_RINGBUF_BUSY_BIT)
            break;
        ring->position += roundup(BPF_RINGBUF_HDR_SZ + (length & ~BPF_RINGBUF_DISCARD_BIT), 8);
        if (!(length & BPF_RINGBUF_DISCARD_BIT))
            return (const void *)(header + BPF_RINGBUF_HDR_SZ);
    }
    return NULL;
}

void ring_release(struct ring *ring, uint64_t position)
{
    __atomic_store_n(ring->consumer, MAX(position, ring_released(ring)), __ATOMIC_SEQ_CST);
}
