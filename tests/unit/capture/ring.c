#include "capture/ring.h"

#include <linux/bpf.h>

#include "tests/unit/unit.h"

#define SIZE 256UL
#define STEP (BPF_RINGBUF_HDR_SZ + sizeof(struct event))

TEST(the_ring_skips_discarded_events_waits_at_a_busy_one_and_goes_round)
{
    uint64_t data[2 * SIZE / sizeof(uint64_t)] = {}, start = 3 * SIZE - 8, consumer = start;
    uint64_t producer = start + 3 * STEP, *headers[3];
    struct ring ring = {-1, &consumer, &producer, (char *)data, SIZE, start};

    for (size_t i = 0; i < ARRAY_SIZE(headers); i++) {
        headers[i] = &data[(start + i * STEP) % SIZE / sizeof(uint64_t)];
        *headers[i] = sizeof(struct event);
    }
    *headers[1] |= BPF_RINGBUF_DISCARD_BIT;
    *headers[2] |= BPF_RINGBUF_BUSY_BIT;
    assert_ptr_equal(ring_next(&ring, ring_end(&ring)), headers[0] + 1);
    assert_null(ring_next(&ring, ring_end(&ring)));
    assert_int_equal(ring.position, start + 2 * STEP);

    *headers[2] = sizeof(struct event);
    assert_ptr_equal(ring_next(&ring, ring_end(&ring)), headers[2] + 1);
    assert_null(ring_next(&ring, ring_end(&ring)));
    assert_int_equal(consumer, start);
    ring_release(&ring, ring.position);
    ring_release(&ring, start);
    assert_int_equal(consumer, producer);
}
