/* A summary's rankings, for people or as JSON. `limit` is on the rows of each. */
#pragma once

#include "profile/views/rows.h"

void tables_print_headline(const struct summary *summary, FILE *out);
void tables_print_rankings(struct summary *summary, size_t limit, FILE *out);
json_t *tables_describe(struct summary *summary, size_t limit);
