/* The sampler as a source of samples that are named as they come, from the journal as it grows. */
#pragma once

#include "journal/journal_follower.h"
#include "profile/sources/recording.h"
#include "sampler/sampler.h"

/* Starts as zero. */
struct live_source {
    struct sampler *sampler;
    struct perf_data *format;
    struct journal_follower follower;
    struct sample_stream stream;
    struct playback playback;
    struct buffer records; /* that have been gathered, and wait for their names */
    uint64_t since;        /* none of those is older */
    uint64_t trimmed;
};

/* Add views to its stream afterwards. */
int live_source_open(struct live_source *live, const struct sampler_options *options,
                     const char *state_directory, struct reason *reason);
void live_source_free(struct live_source *live);

/* Without callers, a sample has only its innermost frames, at a small part of the cost. */
void live_source_find_callers(struct live_source *live, bool wanted);
/* Gathers samples for up to `timeout`. It returns early if `fd` can be read. */
void live_source_gather(struct live_source *live, int fd, uint64_t timeout);
/* Whether a process that was sampled of late is polled, so that only a rundown names its code. */
bool live_source_needs_rundown(const struct live_source *live);
/* Gives the stream what has been gathered. The journal should have been brought up to date. */
int live_source_play(struct live_source *live, struct reason *reason);
