/*
 * For --diff: finds which function of an earlier profile is which of a later one, where their names
 * differ in a line, an address, a lambda's number or an install path.
 */
#pragma once

#include "profile/views/summary.h"

/* A view that hands samples of the earlier profile on to others, under the later names. */
struct function_matching {
    struct sample_view view;
    view_list followers;
    struct match_candidate *candidates, *renamed; /* an array, and a hash of some of it */
    size_t count;
    frame_list frames;
};

/* `before` has only that side. Both must outlast the matching. */
struct function_matching function_matching_new(const struct summary *before,
                                               const struct summary *now);
void function_matching_free(struct function_matching *matching);
