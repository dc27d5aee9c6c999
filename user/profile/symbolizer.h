/* Turns physical frames into the frames that a person reads, as of their sample's instant. */
#pragma once

#include "profile/function_names.h"
#include "profile/image_cache.h"
#include "profile/native_files.h"
#include "profile/sample.h"
#include "profile/source_cache.h"
#include "profile/source_maps.h"

/* Set the first four members, and leave the rest zero. */
struct symbolizer {
    const struct address_spaces *spaces;
    struct native_files *natives;
    /* JIT names come from a sample's history, or if this has a recording, from its images. */
    struct image_cache images;
    bool gives_names; /* see sample_view.needs_names */

    struct table heap_functions; /* which the source fills in */
    struct function_names names;
    struct source_cache sources;
    struct source_maps source_maps;
    frame_list expanded; /* kept from one frame to the next, for its memory */
    struct symbol *gap_mark;
};

/* A symbol that stands for no code, such as the one for a gap in a stack. */
struct symbol *mark_new(const char *name);

void symbolizer_free(struct symbolizer *symbolizer);
/* Empties the caches, and so ends the texts of all frames so far. */
void symbolizer_forget(struct symbolizer *symbolizer);
/* The frame that an address of the sample's process stands for, without expanding or naming it. */
struct frame symbolizer_locate(struct symbolizer *symbolizer, const struct sample *sample,
                               uint64_t address);
/* Appends one or more frames to the sample. Their texts last as long as the symbolizer. */
void symbolizer_expand(struct symbolizer *symbolizer, struct sample *sample,
                       const struct physical_frame *physical);
