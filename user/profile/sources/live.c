#include "profile/sources/live.h"

#include "base/clock.h"

#define DRAIN_INTERVAL (250 * MILLISECOND)
#define TRIM_INTERVAL MINUTE
#define LATENESS (10 * MILLISECOND) /* of a record that was being written as its ring was read */

int live_source_open(struct live_source *live, const struct sampler_options *options,
                     const char *state_directory, struct reason *reason)
{
    journal_follower_init(&live->follower, state_directory);
    sample_stream_init(&live->stream, &(struct name_sources){&live->follower.journal,
                                                             STAMP_MONOTONIC, .is_live = true});
    live->format = NEW(struct perf_data);
    live->playback = (struct playback){live->format, &live->stream};
    live->since = live->trimmed = clock_now();

    int r = sampler_open(options, &live->sampler, reason);

    if (r == 0)
        VECTOR_PUSH(&live->format->events,
                    (struct perf_event){sampler_events(live->sampler)->attr});
    return r;
}

void live_source_free(struct live_source *live)
{
    if (!live->format)
        return;
    if (live->sampler)
        sampler_free(live->sampler);
    playback_free(&live->playback);
    sample_stream_free(&live->stream);
    journal_follower_free(&live->follower);
    perf_data_free(live->format);
    buffer_free(&live->records);
}

void live_source_find_callers(struct live_source *live, bool wanted)
{
    sampling_events_copy_stacks(sampler_events(live->sampler), wanted);
    live->stream.unwinder.finds_only_leaf = !wanted;
}

void live_source_gather(struct live_source *live, int fd, uint64_t timeout)
{
    sampling_events_wait(sampler_events(live->sampler), fd, MIN(timeout, DRAIN_INTERVAL));
    sampler_drain(live->sampler, &live->records);
}

bool live_source_needs_rundown(const struct live_source *live)
{
    for (const struct process_history *history = live->follower.journal.histories; history;
         history = history->hh.next)
        if (history->proof.unconfirmed_since != NEVER && history->ended == NEVER &&
            history->now > live->follower.query.times.since)
            return true;
    return false;
}

int live_source_play(struct live_source *live, struct reason *reason)
{
    int r = journal_follower_update(&live->follower, live->since - LATENESS, reason);

    sample_stream_renew(&live->stream);
    for (size_t at = 0; at < live->records.size;) {
        const struct perf_event_header *record = (const void *)(live->records.data + at);

        live->since = MAX(live->since, perf_record_time(live->format, record));
        playback_add(&live->playback, record);
        at += record->size;
    }
    live->records.size = 0;
    if (clock_now() - live->trimmed > TRIM_INTERVAL) {
        sample_stream_trim(&live->stream);
        live->trimmed = clock_now();
    }
    return r;
}
