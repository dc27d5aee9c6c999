#include "profile/views/rows.h"

#include <math.h>

int rows_compare(const struct summary *summary, const struct amount *a, const struct amount *b)
{
    return COMPARE(fabs(summary_change(summary, b)), fabs(summary_change(summary, a)));
}

static int compare_nodes(const void *a, const void *b, void *summary)
{
    const struct node *x = *(void *const *)a, *y = *(void *const *)b;

    return rows_compare(summary, x->own, y->own) ?: strcmp(x->name, y->name);
}

node_list rows_top(struct summary *summary, const struct node *parent, size_t limit)
{
    node_list rows = {};

    NODE_FOREACH (child, parent)
        if (child->own[SIDE_NOW].samples || child->own[SIDE_BEFORE].samples)
            VECTOR_PUSH(&rows, child);
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof(rows.items[0]), compare_nodes, summary);
    rows.count = MIN(rows.count, limit);
    return rows;
}

void rows_print_heading(const struct summary *summary, const char *columns, const char *title,
                        FILE *out)
{
    fprintf(out, "\n%-16s  %s\n", summary->has_before ? " change  before     now" : columns, title);
}

void rows_print_shares(const struct summary *summary, const struct amount *own,
                       const struct amount *total, FILE *out)
{
    if (summary->has_before)
        fprintf(out, "%+7.1f %6.1f%%", PERCENT * summary_change(summary, own),
                PERCENT * summary_share(summary, own, SIDE_BEFORE));
    fprintf(out, " %6.1f%%", PERCENT * summary_share(summary, own, SIDE_NOW));
    if (summary->has_before)
        return;
    if (total)
        fprintf(out, " %6.1f%%", PERCENT * summary_share(summary, total, SIDE_NOW));
    else
        fprintf(out, " %7s", "");
}

json_t *rows_describe_amounts(const struct summary *summary, const struct amount *amounts)
{
    json_t *object = json_pack("{sI sf}", "samples", (json_int_t)amounts[SIDE_NOW].samples, "share",
                               summary_share(summary, amounts, SIDE_NOW));

    if (summary->has_before)
        json_object_update_new(object,
                               json_pack("{sI sf sf}", "samples_before",
                                         (json_int_t)amounts[SIDE_BEFORE].samples, "share_before",
                                         summary_share(summary, amounts, SIDE_BEFORE), "change",
                                         summary_change(summary, amounts)));
    return object;
}

json_t *rows_describe(const struct summary *summary, const struct node *row)
{
    json_t *object = json_pack("{ss ss}", "name", row->name, "runtime", row->runtime);

    json_object_update_new(object, rows_describe_amounts(summary, row->own));
    return object;
}
