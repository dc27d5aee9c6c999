/* A perf.data as a source of samples. */
#pragma once

#include "base/progress.h"
#include "formats/perf_deferred.h"
#include "profile/sample_stream.h"
#include "sampler/task_notes.h"

/*
 * In an injected recording, a cut stack's chain ends in this address, at which nothing is mapped.
 */
#define CUT_ADDRESS 8192

/*
 * No process has addresses with these bits. In the chains of an injected recording, the first marks
 * an inlined function's stand-in (stand_ins.h), and the second the frame that holds it, which is
 * shown by its code's outline (image.h).
 */
#define STAND_IN_BIT (1ULL << 58)
#define OUTLINE_BIT (1ULL << 57)

/* Addresses of one process at which a record has changed what is mapped. */
struct mapping_change {
    uint32_t pid; /* 0 if there is no change */
    uint64_t start, size;
};

/* For the view that copies a recording, and so needs its records too. Embedded in that view. */
struct record_listener {
    /* Gets each record that is not a sample. A negative errno ends the stream. */
    int (*pass)(struct record_listener *listener, const struct perf_event_header *record,
                const struct mapping_change *change);
    const struct perf_sample *current; /* the record of the sample that the views are being given */
    bool keeps_stacks;                 /* copies of stacks are not to be unwound */
};

/* Gives a stream the records that come in the order of time. Set the first two members. */
struct playback {
    const struct perf_data *data;
    struct sample_stream *stream;
    struct record_listener *listener; /* or NULL */
    struct progress *progress;
    address_list chain, kernel_callers;
    struct buffer attached[ATTACHMENT_KINDS]; /* for the next sample */
    struct deferred_chains deferred;
    struct found_runtimes runtimes;
    struct task_notes notes; /* in use only if it has runtimes */
};

int playback_add(struct playback *playback, const struct perf_event_header *record);
void playback_free(struct playback *playback);

/* Tells the stream what a record says of mappings, forks, execs and commands. */
struct mapping_change recording_follow(struct sample_stream *stream,
                                       const struct perf_event_header *record);
/* Gives the stream all of the recording, in the order of time. `listener` may be NULL. */
int recording_play(struct perf_data *data, struct sample_stream *stream,
                   struct record_listener *listener, struct progress *progress,
                   struct reason *reason);
