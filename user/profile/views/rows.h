/* What the tables of a report have in common: their order, their columns and their JSON. */
#pragma once

#include "formats/control_protocol.h"
#include "profile/views/summary.h"

#define PERCENT 100.0

/* By share; or with two sides, by how much that changed. */
int rows_compare(const struct summary *summary, const struct amount *a, const struct amount *b);
/* The first children that have samples of their own. The caller frees the list. */
node_list rows_top(struct summary *summary, const struct node *parent, size_t limit);

/* `columns` names the two that a row has without --diff. */
void rows_print_heading(const struct summary *summary, const char *columns, const char *title,
                        FILE *out);
/* The start of a row. `total` may be NULL. */
void rows_print_shares(const struct summary *summary, const struct amount *own,
                       const struct amount *total, FILE *out);

json_t *rows_describe_amounts(const struct summary *summary, const struct amount *amounts);
json_t *rows_describe(const struct summary *summary, const struct node *row);
