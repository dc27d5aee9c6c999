/* The lines of /tmp/perf-PID.map. */
#pragma once

#include "symbols/table.h"

#define PERF_MAP_DIRECTORY "/tmp"
#define PERF_MAP_NAME "perf-%d.map"

/* Appends nothing for an interpreted method, which has no code. */
void perf_map_add_line(struct buffer *text, const struct range *range);
int perf_map_write(int fd, const struct table *table);
/*
 * Fills an empty table from a map that anybody may have written. A map does not say which of two
 * overlapping lines held when, so both are left out unless they have the same name.
 */
void perf_map_read(int fd, const struct code_class *class, struct table *table);
