/*
 * Gives each JIT address in a recording the name of its instant. Ahead of the sample that needs
 * it, a mapping record lays the function's place in an image over the function's addresses.
 */
#pragma once

#include "formats/perf_output.h"
#include "journal/journal_reader.h"
#include "profile/gallery.h"
#include "profile/unwinder.h"

/* Samples whose leaf is in one runtime's code. */
struct tally {
    const char *runtime; /* NULL for the processes that the journal does not know */
    uint64_t samples, named, inferred;
};

struct naming {
    /* Given. */
    const struct perf_data *input;
    const struct journal_reader *journal;
    enum stamp_clock clock;
    struct gallery *gallery;
    struct perf_output *output;
    bool jitdump; /* only point `perf inject --jit` to a dump for each process */

    struct spaces spaces;
    struct unwinder unwinder;
    struct overlay *overlays;
    uint64_t stacks, cut_stacks; /* that were unwound here */
    VECTOR(struct tally) tallies;
};

void naming_free(struct naming *naming);
/* Takes the records in perf's order, and writes them and those that they need. */
int naming_add(struct naming *naming, const struct perf_event_header *record);
