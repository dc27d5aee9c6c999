#include "daemon/processes/ring_reader.h"

#include <sched.h>

#include "base/fd_store.h"

#define PAUSE_MIN (10 * MILLISECOND)
#define PAUSE_MAX (160 * MILLISECOND)
/* What one thread can send. No pause may fill the ring. */
#define BYTES_PER_SECOND_MAX (200 * MIB)
#define SENDER_PATIENCE (10 * MILLISECOND)
#define RELEASE_EVERY 256 /* events */

static void release_journalled(struct ring_reader *reader)
{
    uint64_t journalled = reader->services->watermark->journalled;
    size_t done = VECTOR_PARTITION(progress, &reader->held, progress->time <= journalled);

    if (reader->released_early && reader->released_early <= journalled) {
        kernel_set_unjournalled(reader->services->kernel, 0);
        reader->released_early = 0;
    }
    if (done == 0)
        return;
    ring_release(reader->ring, reader->held.items[done - 1].position);
    reader->held.count -= done;
    memmove(reader->held.items, reader->held.items + done,
            reader->held.count * sizeof(*reader->held.items));
}

/* Room for new events comes before keeping old ones. A note tells the next daemon of that. */
static void release_excess(struct ring_reader *reader)
{
    struct ring *ring = reader->ring;
    uint64_t room = fd_store_is_used() ? ring->size / 2 : 0;

    if (ring_end(ring) - ring_released(ring) < room || ring->position == ring_released(ring))
        return;
    if (room && !reader->released_early)
        kernel_set_unjournalled(reader->services->kernel,
                                reader->services->watermark->journalled ?: 1);
    reader->released_early = room ? clock_now() : 0;
    ring_release(ring, ring->position);
}

static void note_progress(struct ring_reader *reader)
{
    const struct ring *ring = reader->ring;
    uint64_t held = ring->position - ring_released(ring);
    size_t count = reader->held.count;

    if (held == 0)
        reader->held.count = 0;
    if (held == 0 && !reader->released_early)
        return;
    if (held && (count == 0 || reader->held.items[count - 1].position != ring->position))
        VECTOR_PUSH(&reader->held, (struct ring_progress){clock_now(), ring->position});
    watermark_hurry(reader->services->watermark, held > ring->size / 16);
}

/* Returns whether it got to the end. */
static bool read_events(struct ring_reader *reader)
{
    struct ring *ring = reader->ring;
    uint64_t end = ring_end(ring), patience = 0;

    for (unsigned count = 1; ring->position < end; count++) {
        const struct event *event = ring_next(ring, end);

        if (event) {
            reader->listener->event(reader->listener, event);
        } else {
            /* Its sender is between two instructions, unless it has been preempted. */
            patience = patience ?: clock_now() + SENDER_PATIENCE;
            if (clock_now() > patience)
                break;
            sched_yield();
        }
        if (count % RELEASE_EVERY == 0)
            release_excess(reader);
    }
    return ring->position >= end;
}

void ring_reader_drain(struct ring_reader *reader)
{
    const struct services *services = reader->services;
    AUTO_VECTOR watch_list losses = {};
    struct shared before = reader->counters;
    uint64_t began = clock_now();

    /* Drops that no later event tells of. Listed first, so that what came before them is read. */
    reader->counters = kernel_counters(services->kernel);
    if (reader->counters.dropped != before.dropped)
        kernel_list_losses(services->kernel, &losses);
    if (reader->counters.untracked != before.untracked)
        scan_queue_add_all(services->scans);

    uint64_t listed = clock_now();

    release_journalled(reader);

    bool whole = read_events(reader);

    release_excess(reader);
    note_progress(reader);
    VECTOR_FOREACH (watch, &losses)
        reader->listener->dropped(reader->listener, watch, listed);
    if (whole)
        reader->drained = began;
}

uint64_t ring_reader_read_until(const struct ring_reader *reader)
{
    struct ring ahead = *reader->ring;
    uint64_t now = clock_now(), end = ring_end(&ahead);

    if (ahead.position == end)
        return now;

    const struct event *first = ring_next(&ahead, end);

    /* Senders take the time just before their turn, so a later event can be a little older. */
    return MAX(reader->drained, first ? first->time - MIN(first->time, SENDER_PATIENCE) : 0);
}

static uint64_t longest_pause(const struct ring_reader *reader)
{
    uint64_t fills_in = reader->ring->size * SECOND / BYTES_PER_SECOND_MAX;

    return demand_has_detail(reader->services->demand) ? PAUSE_MIN
                                                       : MIN(MAX(fills_in, PAUSE_MIN), PAUSE_MAX);
}

static enum batch_outcome on_readable(struct batch_watch *watch)
{
    struct ring_reader *reader = CONTAINER_OF(watch, struct ring_reader, watch);
    uint64_t before = reader->ring->position;

    ring_reader_drain(reader);
    watch->longest = longest_pause(reader);

    uint64_t size = reader->ring->position - before;

    /* The kernel wakes us only when all that it sent has been released. */
    if (!size && !reader->held.count && !reader->released_early)
        return BATCH_EMPTY;
    return size > reader->ring->size / 64 ? BATCH_URGENT : BATCH_CAN_WAIT;
}

/* An event that is still in the ring is pending too, so the ring is read first. */
static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    struct ring_reader *reader = CONTAINER_OF(source, struct ring_reader, source);

    ring_reader_drain(reader);
    pending_take_older(oldest, &(struct pending){reader->drained, "reading the ring", getpid()});
}

int ring_reader_start(struct ring_reader *reader, const struct services *services,
                      struct ring_listener *listener)
{
    *reader = (struct ring_reader){
        .services = services,
        .listener = listener,
        .ring = kernel_ring(services->kernel),
        .watch = {on_readable, PAUSE_MIN, PAUSE_MIN},
        .source = {find_oldest},
        /* An earlier daemon's note holds until this one has journalled what follows from it. */
        .released_early = kernel_unjournalled(services->kernel) ? clock_now() : 0,
    };
    return batch_watch_start(&reader->watch, services->loop, reader->ring->fd);
}
