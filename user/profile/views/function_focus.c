#include "profile/views/function_focus.h"

#include <ctype.h>

#include "base/text.h"

#define SHOWN_MAX 3
#define SUGGESTED_MAX 5

enum part {
    PART_CALLERS,
    PART_CALLEES,
    PART_LINES,
    PARTS,
};

static const struct {
    const char *title, *key, *columns;
} parts[PARTS] = {
    [PART_CALLERS] = {"Callers", "callers", "   share"},
    [PART_CALLEES] = {"Callees", "callees", "   share"},
    [PART_LINES] = {"Source lines", "lines", "    self   total"},
};

static struct node *part_of(struct node *function, enum part part)
{
    return node_child(function, parts[part].key, "", "");
}

static struct node *row_of(struct node *parent, const struct frame *frame)
{
    struct node *row = node_child(parent, frame->function, frame->runtime, "");

    row->title = row->title ?: frame->title ? xstrdup(frame->title) : NULL;
    return row;
}

static void add_frame(struct function_focus *focus, const struct sample *sample, size_t index)
{
    static const struct frame cut_mark = {.function = CUT_NAME, .runtime = ""};
    struct summary *summary = focus->summary;
    const struct frame *frame = &sample->frames.items[index];
    const struct frame *caller = index + 1 < sample->frames.count ? frame + 1
                                 : sample->cut                    ? &cut_mark
                                                                  : NULL;
    struct node *function = row_of(&focus->functions, frame);

    (index ? summary_pass : summary_end_in)(summary, function);
    if (caller)
        summary_pass(summary, row_of(part_of(function, PART_CALLERS), caller));
    if (index)
        summary_pass(summary, row_of(part_of(function, PART_CALLEES), frame - 1));
    if (frame->file)
        (index ? summary_pass
               : summary_end_in)(summary, summary_line_row(part_of(function, PART_LINES), frame));
}

static int add(struct sample_view *view, const struct sample *sample)
{
    struct function_focus *focus = CONTAINER_OF(view, struct function_focus, view);

    VECTOR_FOREACH (frame, &sample->frames)
        if (strcasestr(frame->function, focus->wanted) ||
            (frame->title && strcasestr(frame->title, focus->wanted)))
            add_frame(focus, sample, frame - sample->frames.items);
    return 0;
}

struct function_focus function_focus_new(struct summary *summary, const char *wanted)
{
    return (struct function_focus){{add, .needs_names = true}, summary, wanted};
}

void function_focus_free(struct function_focus *focus)
{
    node_free(&focus->functions);
}

int function_focus_check(struct function_focus *focus)
{
    if (focus->functions.children)
        return 0;

    AUTO_VECTOR node_list hottest =
        rows_top(focus->summary, &focus->summary->rankings[RANKING_FUNCTIONS], SUGGESTED_MAX);

    log_message("no sampled function has %s in its name. The hottest are:", focus->wanted);
    VECTOR_FOREACH (row, &hottest)
        log_message("  %s", node_title(*row));
    return -ENOENT;
}

static bool is_in_word(char letter)
{
    return isalnum((uint8_t)letter) || letter == '_' || letter == '$' || letter & 0x80;
}

/* 2 if it is the whole name. 1 if it ends the name proper, before any parameters or place. */
static int closeness(const char *name, const char *wanted)
{
    const char *parameters = strchrnul(name, '(');

    if (text_equal(name, wanted))
        return 2;
    for (const char *at = name; (at = strcasestr(at, wanted)) && at < parameters; at++) {
        const char *end = at + strlen(wanted);

        if ((at == name || !is_in_word(at[-1])) &&
            (!*end || strchr("( ", *end) || (*end == ':' && end[1] != ':')))
            return 1;
    }
    return 0;
}

static int compare_totals(const void *a, const void *b, void *summary)
{
    const struct node *x = *(void *const *)a, *y = *(void *const *)b;

    return rows_compare(summary, x->total, y->total) ?: strcmp(x->name, y->name);
}

/* The children that are closest to `wanted`, or with NULL all, by their totals. */
static node_list by_total(struct summary *summary, const struct node *parent, const char *wanted)
{
    node_list rows = {};
    int best = 0;

    NODE_FOREACH (row, parent) {
        int own =
            wanted ? MAX(closeness(row->name, wanted), closeness(node_title(row), wanted)) : 0;

        rows.count = own > best ? 0 : rows.count;
        best = MAX(best, own);
        if (own == best)
            VECTOR_PUSH(&rows, row);
    }
    if (rows.count)
        qsort_r(rows.items, rows.count, sizeof(rows.items[0]), compare_totals, summary);
    return rows;
}

static void print_row(const struct summary *summary, const struct node *row, bool with_own,
                      FILE *out)
{
    /* A change has room for one figure, and that is the total. */
    with_own &= !summary->has_before;
    rows_print_shares(summary, with_own ? row->own : row->total, with_own ? row->total : NULL, out);
    fprintf(out, "  %s\n", node_title(row));
}

static void print_function(struct summary *summary, struct node *function, size_t limit, FILE *out)
{
    rows_print_heading(summary, "    self   total", "Function", out);
    print_row(summary, function, true, out);
    for (enum part part = 0; part < PARTS; part++) {
        AUTO_VECTOR node_list rows = by_total(summary, part_of(function, part), NULL);

        if (rows.count)
            rows_print_heading(summary, parts[part].columns, parts[part].title, out);
        for (size_t i = 0; i < MIN(rows.count, limit); i++)
            print_row(summary, rows.items[i], part == PART_LINES, out);
    }
}

void function_focus_print(struct function_focus *focus, size_t limit, FILE *out)
{
    AUTO_VECTOR node_list functions = by_total(focus->summary, &focus->functions, focus->wanted);

    for (size_t i = 0; i < MIN(functions.count, SHOWN_MAX); i++)
        print_function(focus->summary, (struct node *)functions.items[i], limit, out);
    if (functions.count > SHOWN_MAX)
        rows_print_heading(focus->summary, "    self   total", "Others with that name", out);
    for (size_t i = SHOWN_MAX; i < functions.count && i - SHOWN_MAX < limit; i++)
        print_row(focus->summary, functions.items[i], true, out);
}

static json_t *describe_row(const struct summary *summary, const struct node *row, bool with_own)
{
    json_t *object = json_pack("{ss ss ss}", "name", row->name, "title", node_title(row), "runtime",
                               row->runtime);

    json_object_update_new(object,
                           rows_describe_amounts(summary, with_own ? row->own : row->total));
    if (with_own)
        json_object_set_new(object, "total_share",
                            json_real(summary_share(summary, row->total, SIDE_NOW)));
    return object;
}

json_t *function_focus_describe(struct function_focus *focus, size_t limit)
{
    AUTO_VECTOR node_list functions = by_total(focus->summary, &focus->functions, focus->wanted);
    json_t *list = json_array();

    for (size_t i = 0; i < MIN(functions.count, limit); i++) {
        struct node *function = (struct node *)functions.items[i];
        json_t *object = describe_row(focus->summary, function, true);

        for (enum part part = 0; part < PARTS; part++) {
            AUTO_VECTOR node_list rows = by_total(focus->summary, part_of(function, part), NULL);
            json_t *described = json_array();

            for (size_t k = 0; k < MIN(rows.count, limit); k++)
                json_array_append_new(
                    described, describe_row(focus->summary, rows.items[k], part == PART_LINES));
            json_object_set_new(object, parts[part].key, described);
        }
        json_array_append_new(list, object);
    }
    return list;
}
