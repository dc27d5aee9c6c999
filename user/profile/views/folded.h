/* A summary's stacks in the folded form that flame graph tools read. */
#pragma once

#include "profile/views/summary.h"

/* A line for each stack, with its samples; with two sides, those before and those now. */
void folded_print(struct summary *summary, FILE *out);
