/*
 * Makes samples of a source's raw ones, and hands each to every view. The source also tells it of
 * mappings, forks and execs, all in the order of their times.
 */
#pragma once

#include "journal/journal_reader.h"
#include "profile/kernel_names.h"
#include "profile/sample_filter.h"
#include "profile/symbolizer.h"
#include "profile/task_table.h"
#include "profile/unwinder.h"

enum provenance {
    FROM_THIS_BOOT, /* so the running kernel can name its frames, and processes can be asked */
    FROM_OTHER_BOOT,
    FROM_OTHER_MACHINE,
};

/* Where a stream gets its names from. */
struct name_sources {
    /*
     * For JIT code: the journal, with the clock of the source's times; or else a recording's
     * images.
     */
    const struct journal_reader *journal;
    enum stamp_clock clock;
    const char *injected_path;
    /* A native file that has changed since this CLOCK_REALTIME time is not believed. */
    uint64_t recorded;
    struct held_files *held; /* or NULL */
    enum provenance provenance;
    uint64_t first_stamp; /* of a recording */
    bool is_live;         /* the journal is being followed */
};

struct sample_stream {
    struct name_sources sources;
    view_list views;
    struct sample_filter *filter; /* optional */
    bool is_paused; /* no view gets samples meanwhile, but mappings are still followed */
    struct task_table tasks;
    struct address_spaces spaces;
    struct sampled_process *processes;
    struct own_names own_names; /* of a live stream; a recording's are among its held files */
    struct native_files natives;
    struct unwinder unwinder;
    struct symbolizer symbolizer;
    struct kernel_names kernel;
    uint64_t stamp_offset; /* its source's clock less the journal's, at the latest sample */
    uint64_t lost;         /* samples that the source says it has lost */

    /* Kept from one sample to the next, for their memory. */
    physical_frame_list physical, spliced;
    frame_list frames;
};

void sample_stream_init(struct sample_stream *stream, const struct name_sources *sources);
void sample_stream_free(struct sample_stream *stream);
void sample_stream_add_view(struct sample_stream *stream, struct sample_view *view);

/* Returns the first failure of a view. */
int sample_stream_add(struct sample_stream *stream, struct raw_sample *raw);

/* For a live stream: after each update of its journal. */
void sample_stream_renew(struct sample_stream *stream);
/* For a live stream: lets go of the caches, and of the processes that have ended. */
void sample_stream_trim(struct sample_stream *stream);
