/* The numbers in the text of /proc/PID/stat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* As proc(5) numbers them. */
enum proc_stat_field {
    PROC_STAT_START_TIME = 22,
    PROC_STAT_START_STACK = 28
};

/* Returns whether the text has that field. */
bool proc_stat_number(const char *text, enum proc_stat_field field, uint64_t *ret);
/* When the task began, by the reader's CLOCK_BOOTTIME, and rounded down to a tick. */
bool proc_stat_start_time(const char *text, uint64_t *ret);
