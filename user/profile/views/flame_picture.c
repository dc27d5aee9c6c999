#include "profile/views/flame_picture.h"

#include <math.h>

#include "base/text.h"
#include "profile/views/label.h"

#define ROW 18
#define CAPTION 30 /* its height */
#define LEGEND_COLUMNS 6
#define PERCENT 100.0
/* Widths are shares of the whole. The narrowest grows until the boxes are few enough. */
#define NARROWEST 0.0003
#define LABELLED 0.015
#define BOXES_MAX 4000
/*
 * A label is a nested <svg>, which clips it at any width, and which browsers are slow to lay out.
 */
#define LABELS_MAX 1000

/* One function in all its tiers, under one line of callers. */
struct flame_box {
    const struct node *node; /* any of those frames */
    struct amount total[SIDES];
    uint64_t inlined; /* of its weight */
    double x;
    size_t row;
};

void xml_put_text(const char *text, FILE *out)
{
    for (; *text; text++) {
        if (strchr("&<>", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static void add_to_box(struct flame_box *box, const struct node *node)
{
    for (enum side side = 0; side < SIDES; side++) {
        box->total[side].samples += node->total[side].samples;
        box->total[side].weight += node->total[side].weight;
    }
    box->inlined += text_equal(node->tier, TIER_INLINED) ? node->total[SIDE_NOW].weight : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void lay_out(struct flame_picture *picture, const node_list *parents, double x, size_t row,
                    double narrowest)
{
    AUTO_VECTOR node_list children = node_list_children(parents);

    for (size_t first = 0; first < children.count;) {
        node_list alike = node_list_function(&children, first);
        struct flame_box box = {children.items[first], .x = x, .row = row};

        first += alike.count;
        VECTOR_FOREACH (node, &alike)
            add_to_box(&box, *node);

        double width = summary_share(picture->summary, box.total, SIDE_NOW);

        if (width >= narrowest) {
            VECTOR_PUSH(&picture->boxes, box);
            lay_out(picture, &alike, x, row + 1, narrowest);
        }
        x += width;
    }
}

static bool is_mostly_inlined(const struct flame_box *box)
{
    return box->inlined > box->total[SIDE_NOW].weight / 2;
}

static int compare_entries(const struct node *a, const struct node *b)
{
    return strcmp(a->name, b->name) ?: strcmp(a->tier, b->tier);
}

struct flame_picture flame_picture_new(struct summary *summary, const runtime_palette *palette)
{
    struct flame_picture picture = {summary, palette};
    double narrowest = NARROWEST;

    do {
        picture.boxes.count = 0;
        lay_out(&picture, &(node_list){&(const struct node *){&summary->stacks}, 1}, 0, 0,
                narrowest);
        narrowest *= 2;
    } while (picture.boxes.count > BOXES_MAX && narrowest < LABELLED);
    VECTOR_FOREACH (box, &picture.boxes) {
        picture.rows = MAX(picture.rows, box->row + 1);
        picture.largest_change =
            MAX(picture.largest_change, fabs(summary_change(summary, box->total)));
        if (box->node->runtime[0] && !summary->has_before)
            node_child(&picture.legend, box->node->runtime, "",
                       is_mostly_inlined(box) ? ", " TIER_INLINED : "");
    }
    HASH_SORT(picture.legend.children, compare_entries);
    return picture;
}

void flame_picture_free(struct flame_picture *picture)
{
    free(picture->boxes.items);
    node_free(&picture->legend);
}

static size_t top_of_boxes(const struct flame_picture *picture)
{
    return CAPTION + howmany(HASH_COUNT(picture->legend.children), LEGEND_COLUMNS) * ROW + ROW / 3;
}

size_t flame_picture_height(const struct flame_picture *picture)
{
    return top_of_boxes(picture) + picture->rows * ROW;
}

static void put_runtime_colour(const struct flame_picture *picture, const char *runtime,
                               bool is_inlined, FILE *out)
{
    uint32_t colour = runtime_palette_find(picture->palette, runtime);

    fprintf(out, "#%06x", is_inlined ? colour_paler(colour) : colour);
}

static void put_place(const char *element, double x, size_t y, double width, FILE *out)
{
    fprintf(out, "<%s x='%.3f%%' y='%zu' width='%.3f%%' height='%d'", element, PERCENT * x, y,
            PERCENT * width, ROW - 1);
}

/* Returns whether it got a label. */
static bool put_box(const struct flame_picture *picture, const struct flame_box *box,
                    bool may_label, FILE *out)
{
    const struct summary *summary = picture->summary;
    const char *title = node_title(box->node);
    double width = summary_share(summary, box->total, SIDE_NOW);
    double change = summary_change(summary, box->total);
    size_t y = top_of_boxes(picture) + box->row * ROW;

    put_place("rect class='f'", box->x, y, width, out);
    fprintf(out, " data-x='%.6f' data-w='%.6f' fill='", box->x, width);
    if (summary->has_before)
        fprintf(out, "hsl(%d,85%%,%.0f%%)", change > 0 ? 5 : 215,
                95 - 33 * fabs(change) / MAX(picture->largest_change, NARROWEST));
    else
        put_runtime_colour(picture, box->node->runtime, is_mostly_inlined(box), out);
    fputs("'><title>", out);
    xml_put_text(title, out);
    fputc('\n', out);
    xml_put_text(box->node->runtime, out);
    fprintf(out, "%s\n%lu samples, %.2f%%", is_mostly_inlined(box) ? " " TIER_INLINED : "",
            box->total[SIDE_NOW].samples, PERCENT * width);
    if (summary->has_before)
        fprintf(out, ", %+.2f points", PERCENT * change);
    fputs("</title></rect>\n", out);
    if (width < LABELLED || !may_label)
        return false;
    put_place("svg class='l'", box->x, y, width, out);
    fputs("><text x='3' y='13'>", out);
    xml_put_text(title + label_start(title), out);
    fputs("</text></svg>\n", out);
    return true;
}

void flame_picture_print(const struct flame_picture *picture, const char *caption, FILE *out)
{
    size_t entries = 0, labels = 0;

    fprintf(out, "<text x='6' y='%d'>", ROW);
    xml_put_text(caption, out);
    fputs("</text>\n", out);
    NODE_FOREACH (entry, &picture->legend) {
        fprintf(out, "<svg x='%zu%%' y='%zu'><rect x='6' width='12' height='12' fill='",
                entries % LEGEND_COLUMNS * 100 / LEGEND_COLUMNS,
                CAPTION + entries / LEGEND_COLUMNS * ROW);
        put_runtime_colour(picture, entry->name, entry->tier[0], out);
        fputs("'/><text x='22' y='11'>", out);
        xml_put_text(entry->name, out);
        fprintf(out, "%s</text></svg>\n", entry->tier);
        entries++;
    }
    VECTOR_FOREACH (box, &picture->boxes)
        labels += put_box(picture, box, labels < LABELS_MAX, out);
}
