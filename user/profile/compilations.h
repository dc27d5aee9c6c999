/* The functions that a process has compiled again and again. */
#pragma once

#include "journal/process_history.h"

#define REPEATED_MIN 4 /* compilations of one function in one tier */

/*
 * In an image's table, each such compilation is a range of its own from this address on, with its
 * time on the recording's clock.
 */
#define COMPILATIONS_START (1ULL << 62)

/*
 * Appends the loads of such functions within the history's times. `clock_offset` is added to those
 * times.
 */
void compilations_of_history(const struct process_history *history, uint64_t clock_offset,
                             record_list *loads);
void compilations_of_image(const struct table *image, record_list *loads);
void compilations_add_to_image(const record_list *loads, struct table *image);
/* Orders loads so that those of one function and tier are together. */
int compilations_compare(const void *a, const void *b);
/* How many are together with one, from that on. */
size_t compilations_count_alike(const record_list *sorted, size_t first);
