/* Writing a perf.data in the form, and with the events and features, of one that is being read. */
#pragma once

#include "binary/elf_build_id.h"
#include "formats/perf_data.h"

struct perf_output {
    const struct perf_data *input;
    int fd; /* borrowed, seekable and empty */
    struct perf_file_header header;
    struct buffer pending;   /* whole records may be appended here */
    struct buffer build_ids; /* for the header, unless the input has some */
    uint64_t written;
    int error; /* the first */
};

void perf_output_begin(struct perf_output *output, const struct perf_data *input, int fd);
/* Adds a record unless it is NULL, with its payload if it has one. Returns the error. */
int perf_output_add(struct perf_output *output, const struct perf_event_header *record);
/*
 * Tells perf which file a path has to be, so that it takes no names from another. NULL is the
 * kernel.
 */
void perf_output_add_build_id(struct perf_output *output, const char *path,
                              const struct elf_build_id *id, size_t size);
int perf_output_finish(struct perf_output *output);
