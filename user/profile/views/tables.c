#include "profile/views/tables.h"

#include "base/clock.h"
#include "base/text.h"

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

static void print_ranking(struct summary *summary, enum ranking ranking, size_t limit, FILE *out)
{
    AUTO_VECTOR node_list rows = rows_top(summary, &summary->rankings[ranking],
                                          ranking == RANKING_RUNTIMES ? SIZE_MAX : limit);
    bool total = ranking == RANKING_FUNCTIONS;

    if (rows.count)
        rows_print_heading(summary, total ? "    self   total" : "    self",
                           rankings[ranking].title, out);
    VECTOR_FOREACH (item, &rows) {
        const struct node *row = *item;
        AUTO_VECTOR node_list parts =
            rows_top(summary, row, ranking == RANKING_RUNTIMES ? SIZE_MAX : limit);

        rows_print_shares(summary, row->own, total ? row->total : NULL, out);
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
            rows_print_shares(summary, (*part)->own, NULL, out);
            fprintf(out, "      %s%s%s\n", (*part)->tier, same_name ? "" : "  ",
                    same_name ? "" : (*part)->name);
        }
    }
}

void tables_print_headline(const struct summary *summary, FILE *out)
{
    const struct amount *all = &summary->all[SIDE_NOW];

    if (summary->measure == MEASURE_WAITING) {
        fprintf(out, "Threads waited %lu times, for %.3f s in all.\n", all->samples,
                (double)all->weight / SECOND);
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
}

void tables_print_rankings(struct summary *summary, size_t limit, FILE *out)
{
    /* Each wait ends in the scheduler, so the other tables would say nothing. */
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        if (summary->measure != MEASURE_WAITING || ranking == RANKING_ORIGINS)
            print_ranking(summary, ranking, limit, out);
}

static json_t *describe_ranking(struct summary *summary, enum ranking ranking, size_t limit)
{
    AUTO_VECTOR node_list rows = rows_top(summary, &summary->rankings[ranking], limit);
    json_t *list = json_array();

    VECTOR_FOREACH (row, &rows) {
        AUTO_VECTOR node_list parts = rows_top(summary, *row, SIZE_MAX);
        AUTO(json_decref) json_t *children = json_array();
        json_t *object = rows_describe(summary, *row);

        VECTOR_FOREACH (part, &parts) {
            json_t *child = rows_describe(summary, *part);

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

json_t *tables_describe(struct summary *summary, size_t limit)
{
    json_t *object = json_pack(
        "{sI ss sf so}", "samples", (json_int_t)summary->all[SIDE_NOW].samples, "event",
        summary->event, "seconds", (double)(summary->last_stamp - summary->first_stamp) / SECOND,
        "jit", rows_describe_amounts(summary, summary->jit));

    if (summary->has_before)
        json_object_set_new(object, "samples_before",
                            json_integer((json_int_t)summary->all[SIDE_BEFORE].samples));
    for (enum ranking ranking = 0; ranking < RANKINGS; ranking++)
        json_object_set_new(
            object, rankings[ranking].key,
            describe_ranking(summary, ranking, ranking == RANKING_RUNTIMES ? SIZE_MAX : limit));
    json_object_set_new(object, "caveats", json_array());
    NODE_FOREACH (caveat, &summary->caveats)
        json_array_append_new(json_object_get(object, "caveats"), rows_describe(summary, caveat));
    return object;
}
