/* The jitdump format, which `perf inject --jit` reads. Its times are on CLOCK_MONOTONIC. */
#pragma once

#include "journal/process_history.h"
#include "symbols/source_table.h"

#define JITDUMP_NAME "jit-%u.dump"

/* Writes all that has been read of a history. Code that the store lacks is zeros. */
int jitdump_write(int fd, const struct process_history *history, const char *state_directory,
                  source_decoder *decode);
/* Appends the loads and moves of a dump that anybody may have written, up to any damage. */
void jitdump_read(int fd, const struct code_class *class, record_list *records);
