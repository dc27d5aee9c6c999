/*
 * Gives samples to a pprof profile, with labels for their tasks and for the code that they end in.
 */
#pragma once

#include "formats/pprof.h"
#include "profile/views/summary.h"

struct pprof_view {
    struct sample_view view;
    struct pprof profile;
    /* Kept from one sample to the next, for their memory. */
    VECTOR(struct pprof_frame) frames;
    struct buffer files;
};

struct pprof_view pprof_view_new(void);
void pprof_view_free(struct pprof_view *view);
/* The summary tells what was measured, and when. */
int pprof_view_write(struct pprof_view *view, const struct summary *summary, int fd);
