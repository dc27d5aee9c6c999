/* Gathers samples, and writes them as a gzipped pprof profile. See pprof.proto. */
#pragma once

#include "base/buffer.h"

struct pprof_frame {
    const char *name, *file; /* valid UTF-8; the file may be "" */
    uint64_t line;
    bool is_inlined; /* into the next */
};

struct pprof_label {
    const char *key, *text; /* it is left out if the text is "" */
};

struct pprof_sample {
    const struct pprof_frame *frames; /* leaf first */
    size_t frame_count;
    const struct pprof_label *labels;
    size_t label_count;
    uint64_t weight;
};

/* Each sample has two values: how many it stands for, and their weight, which this describes. */
struct pprof_header {
    const char *type, *unit;
    uint64_t date, duration;
};

/* Zero is empty. Each table numbers its entries from 1, in the order in which they came. */
struct pprof {
    struct pprof_entry *texts, *functions, *locations, *samples;
    struct buffer sample_key, location_key; /* kept for their memory */
};

void pprof_free(struct pprof *profile);
void pprof_add(struct pprof *profile, const struct pprof_sample *sample);
int pprof_write(struct pprof *profile, const struct pprof_header *header, int fd);
