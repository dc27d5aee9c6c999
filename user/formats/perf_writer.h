/* Writing a new perf.data in the file form, for one event. Its records are compressed. */
#pragma once

#include "formats/perf_data.h"

/* Starts as zero. */
struct perf_writer {
    int fd; /* borrowed, seekable and empty */
    const struct perf_event_attr *attr;
    const char *event_name;
    struct perf_file_header header;
    struct perf_clock_data began;
    ZSTD_CCtx *stream;
};

int perf_writer_begin(struct perf_writer *writer, int fd, const struct perf_event_attr *attr,
                      const char *event_name);
/* Adds a round: no later record is older than those of the round before this one. */
int perf_writer_add(struct perf_writer *writer, struct buffer *records);
int perf_writer_finish(struct perf_writer *writer);
void perf_writer_free(struct perf_writer *writer);
