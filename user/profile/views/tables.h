/* A summary's rankings, for people or as JSON. `limit` is on the rows of each. */
#pragma once

#include "profile/views/summary.h"

void tables_print_text(struct summary *summary, size_t limit, FILE *out);
void tables_print_json(struct summary *summary, size_t limit, FILE *out);
