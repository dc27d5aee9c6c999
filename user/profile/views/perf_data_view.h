/*
 * Writes a copy of a recording in which stock perf finds each JIT address's name of that instant.
 * Ahead of the first sample that needs a function, a mapping record lays the function's place in an
 * image over its run-time addresses. Stacks that were unwound are written as plain call chains.
 */
#pragma once

#include "formats/perf_output.h"
#include "profile/sources/recording.h"
#include "profile/views/image_set.h"

struct perf_data_view {
    struct sample_view view;
    struct record_listener listener;
    struct symbolizer *symbolizer;
    struct image_set *images;
    struct perf_output *output;
    bool jitdump; /* only point `perf inject --jit` to a dump for each process */

    struct overlay *overlays;
    struct symbol *unnamed; /* stands for memory that has been given no name */
    struct range cut_mark;  /* the outermost frame of a cut stack */
    address_list chain;
    struct buffer record;
};

/* Adds itself to the stream. Play the recording with its `listener`. */
void perf_data_view_init(struct perf_data_view *view, struct sample_stream *stream,
                         struct image_set *images, struct perf_output *output, bool jitdump);
void perf_data_view_free(struct perf_data_view *view);
