#include "profile/views/jit_findings.h"

#include "base/text.h"
#include "profile/compilations.h"
#include "profile/function_names.h"

/* A function is hot with so much of the time, and enough samples for that to mean something. */
#define HOT_SHARE 0.01
#define HOT_SAMPLES 10

static const char *const chore_names[CHORES] = {
    [CHORE_INTERPRETER] = "interpreters",
    [CHORE_COMPILER] = "compilers",
    [CHORE_COLLECTOR] = "collectors",
};

static const char *top_tiers_of(const char *runtime_name)
{
    const struct runtime *runtime = runtime_find(runtime_name);

    return runtime ? runtime->top_tiers : NULL;
}

/* An inlined function has the tier of the code that holds it. */
static void add_tier(struct jit_findings *findings, const struct sample *sample)
{
    const struct frame *leaf = sample->frames.items;
    enum code_kind kind = leaf->code.symbol ? leaf->code.symbol->class->kind : KIND_STUB;
    char serial[sizeof("4294967295")];

    if ((kind != KIND_FUNCTION && kind != KIND_INTERPRETED) || !leaf->tier[0] ||
        !top_tiers_of(leaf->runtime) || text_equal(leaf->function, UNKNOWN_FUNCTION))
        return;
    snprintf(serial, sizeof(serial), "%u", sample->process->serial);

    struct node *function =
        node_child(node_child(&findings->tiers, serial, "", ""), leaf->function, leaf->runtime, "");

    function->title = function->title ?: leaf->title ? xstrdup(leaf->title) : NULL;
    summary_end_in(findings->summary, node_child(function, leaf->tier, "", ""));
}

static int add(struct sample_view *view, const struct sample *sample)
{
    struct jit_findings *findings = CONTAINER_OF(view, struct jit_findings, view);
    enum chore chore = chore_finder_classify(&findings->finder, sample);

    if (chore != CHORES)
        amount_add(&findings->chores[chore][findings->summary->side], sample->weight);
    if (findings->summary->side == SIDE_NOW)
        add_tier(findings, sample);
    return 0;
}

struct jit_findings jit_findings_new(struct summary *summary)
{
    return (struct jit_findings){{add, .needs_names = true}, summary};
}

void jit_findings_free(struct jit_findings *findings)
{
    chore_finder_free(&findings->finder);
    node_free(&findings->tiers);
    node_free(&findings->repeated);
}

void jit_findings_add_compilations(struct jit_findings *findings, record_list *loads)
{
    CLEANUP(function_names_free) struct function_names names = {};

    VECTOR_SORT(loads, compilations_compare);
    for (size_t first = 0, count; first < loads->count; first += count) {
        struct symbol *symbol = loads->items[first].symbol;
        const struct runtime *runtime = runtime_find(symbol->class->runtime);

        count = compilations_count_alike(loads, first);
        if (count < REPEATED_MIN)
            continue;

        const char *name = function_names_of_symbol(&names, symbol);
        const char *title = runtime && runtime->spell_title
                                ? function_names_title(&names, name, runtime->spell_title)
                                : NULL;
        struct node *row =
            node_child(&findings->repeated, name, symbol->class->runtime, symbol->class->tier);

        row->title = row->title ?: title ? xstrdup(title) : NULL;
        /* Of several processes, the one that did so most often counts. */
        row->own[SIDE_NOW].samples = row->own[SIDE_NOW].weight =
            MAX(row->own[SIDE_NOW].samples, count);
    }
}

/* Adds a process's function to the rows, under its busiest tier, unless it has run in a top one. */
static void add_if_lower(const struct node *function, struct node *rows)
{
    const struct node *busiest = function->children;
    struct amount sum = {};

    NODE_FOREACH (tier, function) {
        if (text_list_has(top_tiers_of(function->runtime), tier->name))
            return;
        busiest = tier->own[SIDE_NOW].weight > busiest->own[SIDE_NOW].weight ? tier : busiest;
        sum.samples += tier->own[SIDE_NOW].samples;
        sum.weight += tier->own[SIDE_NOW].weight;
    }

    struct node *row = node_child(rows, function->name, function->runtime, busiest->name);

    row->title = row->title ?: function->title ? xstrdup(function->title) : NULL;
    row->own[SIDE_NOW].samples += sum.samples;
    row->own[SIDE_NOW].weight += sum.weight;
}

/* `all` gets the nodes that the list points to. */
static node_list list_lower(struct jit_findings *findings, struct summary *now, struct node *all,
                            size_t limit)
{
    NODE_FOREACH (process, &findings->tiers)
        NODE_FOREACH (function, process)
            add_if_lower(function, all);

    node_list rows = rows_top(now, all, limit);

    rows.count = VECTOR_PARTITION(row, &rows,
                                  summary_share(now, (*row)->own, SIDE_NOW) >= HOT_SHARE &&
                                      (*row)->own[SIDE_NOW].samples >= HOT_SAMPLES);
    return rows;
}

/* Only the totals, and without the side before, of which the two lists say nothing. */
static struct summary only_now(const struct jit_findings *findings)
{
    return (struct summary){.all[SIDE_NOW] = findings->summary->all[SIDE_NOW]};
}

static void print_chores(const struct jit_findings *findings, FILE *out)
{
    bool has_heading = false;

    for (enum chore chore = 0; chore < CHORES; chore++) {
        const struct amount *amounts = findings->chores[chore];

        if (!amounts[SIDE_NOW].samples && !amounts[SIDE_BEFORE].samples)
            continue;
        if (!has_heading)
            rows_print_heading(findings->summary, "   share", "The runtimes' own work", out);
        has_heading = true;
        rows_print_shares(findings->summary, amounts, NULL, out);
        fprintf(out, "  %s\n", chore_names[chore]);
    }
}

void jit_findings_print(struct jit_findings *findings, size_t limit, FILE *out)
{
    struct summary now = only_now(findings);
    CLEANUP(node_free) struct node all = {};
    AUTO_VECTOR node_list lower = list_lower(findings, &now, &all, limit);
    AUTO_VECTOR node_list repeated = rows_top(&now, &findings->repeated, limit);

    print_chores(findings, out);
    if (lower.count)
        rows_print_heading(&now, "    self", "Hot, but never in the top tier", out);
    VECTOR_FOREACH (row, &lower) {
        rows_print_shares(&now, (*row)->own, NULL, out);
        fprintf(out, "  %s  (%s)\n", node_title(*row), (*row)->tier);
    }
    if (repeated.count)
        rows_print_heading(&now, "   times", "Compiled again and again", out);
    VECTOR_FOREACH (row, &repeated)
        fprintf(out, "%8lu %7s  %s  (%s)\n", (*row)->own[SIDE_NOW].samples, "", node_title(*row),
                (*row)->tier);
}

static json_t *describe_function(const struct node *row, json_t *figures)
{
    json_t *object = json_pack("{ss ss ss ss}", "name", row->name, "title", node_title(row),
                               "runtime", row->runtime, "tier", row->tier);

    json_object_update_new(object, figures);
    return object;
}

void jit_findings_describe(struct jit_findings *findings, size_t limit, json_t *object)
{
    struct summary now = only_now(findings);
    CLEANUP(node_free) struct node all = {};
    AUTO_VECTOR node_list lower = list_lower(findings, &now, &all, limit);
    AUTO_VECTOR node_list repeated = rows_top(&now, &findings->repeated, limit);
    json_t *chores = json_object(), *lower_list = json_array(), *repeated_list = json_array();

    for (enum chore chore = 0; chore < CHORES; chore++)
        json_object_set_new(chores, chore_names[chore],
                            rows_describe_amounts(findings->summary, findings->chores[chore]));
    VECTOR_FOREACH (row, &lower)
        json_array_append_new(lower_list,
                              describe_function(*row, rows_describe_amounts(&now, (*row)->own)));
    VECTOR_FOREACH (row, &repeated)
        json_array_append_new(
            repeated_list,
            describe_function(*row, json_pack("{sI}", "compilations",
                                              (json_int_t)(*row)->own[SIDE_NOW].samples)));
    json_object_update_new(object, json_pack("{so so so}", "runtime_work", chores, "below_top_tier",
                                             lower_list, "recompiled", repeated_list));
}
