#include "profile/views/tables.h"

#include <math.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/control_protocol.h"

#define PERCENT 100.0
#define JSON_DIGITS 6

typedef VECTOR(const struct node *) row_list;

static const struct {
    const char *title, *key, *children_key;
} rankings[RANKINGS] = {
    [RANKING_ORIGINS] = {"Where they come from", "origins"},
    [RANKING_RUNTIMES] = {"Runtimes and tiers", "runtimes", "tiers"},
    [RANKING_FUNCTIONS] = {"Functions and their versions", "functions", "versions"},
    [RANKING_LINES] = {"Source lines", "lines"},
    [RANKING_TRACES] = {"Executors", "executors"},
    [RANKING_SIDE_EXITS] = {"Side exits", "side_exits"},
    [RANKING_MICRO_OPS] = {"Micro-ops", "micro_ops"},
};

/* By share; or with two sides, by how much that changed. */
static int compare_rows(const void *a, const void *b, void *context)
{
    const struct node *x = *(void *const *)a, *y = *(void *const *)b;

    return COMPARE(fabs(summary_change(context, y->own)), fabs(summary_change(context, x->own)))
               ?: strcmp(x->name, y->name);
}

static row_list top_rows(struct summary *summary, const struct node *parent, size_t limit)
{
    row_list rows = {};

    NODE_FOREACH (child, parent)
        if (child->own[SIDE_NOW].samples || child->own[SIDE_BEFORE].samples)
            VECTOR_PUSH(&rows, child);
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof(rows.items[0]), compare_rows, summary);
    rows.count = MIN(rows.count, limit);
    return rows;
}

static void print_shares(const struct summary *summary, const struct node *row, bool total,
                         FILE *out)
{
    if (summary->has_before)
        fprintf(out, "%+7.1f %6.1f%%", PERCENT * summary_change(summary, row->own),
                PERCENT * summary_share(summary, row->own, SIDE_BEFORE));
    fprintf(out, " %6.1f%%", PERCENT * summary_share(summary, row->own, SIDE_NOW));
    if (total)
        fprintf(out, " %6.1f%%", PERCENT * summary_share(summary, row->total, SIDE_NOW));
    else if (!summary->has_before)
        fprintf(out, " %7s", "");
}

static void print_ranking(struct summary *summary, enum ranking ranking, size_t limit, FILE *out)
{
    AUTO_VECTOR row_list rows = top_rows(summary, &summary->rankings[ranking],
                                         ranking == RANKING_RUNTIMES ? SIZE_MAX : limit);
    bool total = ranking == RANKING_FUNCTIONS && !summary->has_before;

    if (rows.count)
        fprintf(out, "\n%s  %s\n",
                summary->has_before ? " change  before     now"
                : total             ? "    self   total"
                                    : "    self        ",
                rankings[ranking].title);
    VECTOR_FOREACH (item, &rows) {
        const struct node *row = *item;
        AUTO_VECTOR row_list parts =
            top_rows(summary, row, ranking == RANKING_RUNTIMES ? SIZE_MAX : limit);

        print_shares(summary, row, total, out);
        fprintf(out, "  %s", node_title(row));
        if (ranking == RANKING_FUNCTIONS && parts.count == 1 && parts.items[0]->tier[0]) {
            fprintf(out, "  (%s)", parts.items[0]->tier);
            parts.count = 0;
        }
        fputc('\n', out);
        VECTOR_FOREACH (part, &parts) {
            bool same_name = (row->title && !text_equal((*part)->tier, TIER_INLINED)) ||
                             text_equal((*part)->name, row->name) ||
                             text_equal((*part)->name, (*part)->tier);

            if (same_name && !(*part)->tier[0])
                continue;
            print_shares(summary, *part, false, out);
            fprintf(out, "      %s%s%s\n", (*part)->tier, same_name ? "" : "  ",
                    same_name ? "" : (*part)->name);
        }
    }
}

void tables_print_text(struct summary *summary, size_t limit, FILE *out)
{
    const struct amount *all = &summary->all[SIDE_NOW];

    /* Each wait ends in the scheduler, so the other tables would say nothing. */
    if (summary->measure == MEASURE_WAITING) {
        fprintf(out, "Threads waited %lu times, for %.3f s in all.\n", all->samples,
                (double)all->weight / SECOND);
        print_ranking(summary, RANKING_ORIGINS, limit, out);
        return;
    }
    if (summary->measure == MEASURE_EVENTS)
        fprintf(out, "There were %lu events (%lu samples).\n", all->weight, all->samples);
    else if (summary->has_before)
        fprintf(out,
                "JIT code has %.1f%% of the time, and had %.1f%% (%lu samples, and %lu before).\n",
                PERCENT * summary_share(summary, summary->jit, SIDE_NOW),
                PERCENT * summary_share(summary, summary->jit, SIDE_BEFORE),
                summary->all[SIDE_NOW].samples, summary->all[SIDE_BEFORE].samples);
    else if (summary->jit[SIDE_NOW].samples)
        fprintf(out, "JIT code has %.1f%% of the time (%lu of %lu samples).\n",
                PERCENT * summary_share(summary, summary->jit, SIDE_NOW),
                summary->jit[SIDE_NOW].samples, summary->all[SIDE_NOW].samples);
    else
        fprintf(out, "No JIT code ran (%lu samples).\n", summary->all[SIDE_NOW].samples);
    NODE_FOREACH (caveat, &summary->caveats)
        if (caveat->own[SIDE_NOW].samples)
            fprintf(out, "For %.1f%% of the time, %s.\n",
                    PERCENT * summary_share(summary, caveat->own, SIDE_NOW), caveat->name);
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        print_ranking(summary, ranking, limit, out);
}

static json_t *describe_amounts(const struct summary *summary, const struct amount *amounts)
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

static json_t *describe_row(const struct summary *summary, const struct node *row)
{
    json_t *object = json_pack("{ss ss}", "name", row->name, "runtime", row->runtime);

    json_object_update_new(object, describe_amounts(summary, row->own));
    return object;
}

static json_t *describe_ranking(struct summary *summary, enum ranking ranking, size_t limit)
{
    AUTO_VECTOR row_list rows = top_rows(summary, &summary->rankings[ranking], limit);
    json_t *list = json_array();

    VECTOR_FOREACH (row, &rows) {
        AUTO_VECTOR row_list parts = top_rows(summary, *row, SIZE_MAX);
        AUTO(json_decref) json_t *children = json_array();
        json_t *object = describe_row(summary, *row);

        VECTOR_FOREACH (part, &parts) {
            json_t *child = describe_row(summary, *part);

            json_object_set_new(child, "tier", json_string((*part)->tier));
            json_array_append_new(children, child);
        }
        if (ranking == RANKING_FUNCTIONS)
            json_object_update_new(object,
                                   json_pack("{sf ss}", "total_share",
                                             summary_share(summary, (*row)->total, SIDE_NOW),
                                             "title", node_title(*row)));
        if (rankings[ranking].children_key)
            json_object_set(object, rankings[ranking].children_key, children);
        json_array_append_new(list, object);
    }
    return list;
}

void tables_print_json(struct summary *summary, size_t limit, FILE *out)
{
    AUTO(json_decref)
    json_t *object = json_pack("{sI so}", "samples", (json_int_t)summary->all[SIDE_NOW].samples,
                               "jit", describe_amounts(summary, summary->jit));

    if (summary->has_before)
        json_object_set_new(object, "samples_before",
                            json_integer((json_int_t)summary->all[SIDE_BEFORE].samples));
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        json_object_set_new(
            object, rankings[ranking].key,
            describe_ranking(summary, ranking, ranking == RANKING_RUNTIMES ? SIZE_MAX : limit));
    json_object_set_new(object, "caveats", json_array());
    NODE_FOREACH (caveat, &summary->caveats)
        json_array_append_new(json_object_get(object, "caveats"), describe_row(summary, caveat));
    json_dumpf(object, out, JSON_INDENT(2) | JSON_REAL_PRECISION(JSON_DIGITS));
    fputc('\n', out);
}
