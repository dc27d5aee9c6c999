#include "daemon/control/sync.h"

#define POLL_INTERVAL MILLISECOND
#define WRITE_PATIENCE SECOND

static void write_out(const struct sync *sync, uint64_t since)
{
    if (!sync->journal_only)
        map_writer_flush(sync->daemon->maps, since);
    journal_writer_flush(sync->daemon->journal, since);
}

static void check(struct timer *timer)
{
    struct sync *sync = CONTAINER_OF(timer, struct sync, timer);
    struct pending oldest = watermark_read(sync->daemon->services->watermark,
                                           sync->writing ? WATERMARK_WRITTEN : WATERMARK_APPLIED);
    bool waiting = oldest.since <= sync->until;
    uint64_t now = clock_now();

    if (!waiting && !sync->writing) {
        /* The writes count as caused at `until`, and so nothing that came later is waited for. */
        sync->writing = true;
        sync->deadline = MAX(sync->deadline, now + WRITE_PATIENCE);
        write_out(sync, sync->until);
    } else if (!waiting || now > sync->deadline) {
        /* One stalled target must not keep the others' maps from being written. */
        if (!sync->writing)
            write_out(sync, now);
        sync->done(sync, waiting ? &oldest : NULL);
        return;
    }
    timer_at(timer, now + POLL_INTERVAL);
}

void sync_start(struct sync *sync, const struct daemon_view *daemon, uint64_t timeout)
{
    if (!sync->journal_only)
        discovery_rescan(daemon->discovery);
    ring_reader_drain(daemon->tracker->ring);
    sync->daemon = daemon;
    sync->until = clock_now();
    if (!sync->journal_only)
        process_tracker_check_all(daemon->tracker, sync->until);
    sync->deadline = sync->until + MIN(timeout, NEVER - sync->until);
    sync->timer = (struct timer){daemon->services->loop, check};
    timer_at(&sync->timer, 0);
}

void sync_cancel(struct sync *sync)
{
    timer_cancel(&sync->timer);
}
