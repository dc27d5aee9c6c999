/*
 * A label is a nested <svg>, which clips it at any width. Only wide frames have one, since a
 * browser takes minutes to lay out tens of thousands of those.
 */
#include "profile/views/flame_graph.h"

#include <math.h>

#include "base/text.h"
#include "profile/views/label.h"

#define ROW 17
#define CAPTION 34 /* its height */
#define LEGEND_COLUMNS 5
#define NARROWEST 0.0003 /* of the whole */
#define LABELLED 0.015   /* likewise; the script has the same figure */
#define PERCENT 100.0
#define LABEL_TEXT "<text x='3' y='13'>"

extern const char flame_graph_script[];
asm(".pushsection .rodata\n"
    "flame_graph_script: .incbin \"user/profile/views/flame_graph.js\"\n"
    ".byte 0\n"
    ".popsection");

static const char style[] = "<style>text{font:12px sans-serif;pointer-events:none}"
                            ".f{cursor:pointer;stroke:#fff;stroke-width:.3}</style>\n";
static const char background[] = "<rect width='100%' height='100%' fill='#fff'/>\n"
                                 "<svg id='blank'>" LABEL_TEXT "</text></svg>\n";

struct drawing {
    struct summary *summary;
    struct node legend; /* the runtimes, each with its tiers */
    size_t depth;
    double largest_change;
    FILE *out;
};

static void put_text(const char *text, FILE *out)
{
    for (; *text; text++) {
        if (strchr("&<>\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

static int compare_names(const struct node *a, const struct node *b)
{
    return strcmp(a->name, b->name) ?: strcmp(a->tier, b->tier);
}

static double width_of(const struct drawing *drawing, const struct node *node)
{
    return summary_share(drawing->summary, node->total, SIDE_NOW);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void survey(struct drawing *drawing, struct node *parent, size_t depth)
{
    drawing->depth = MAX(drawing->depth, depth);
    HASH_SORT(parent->children, compare_names);
    NODE_FOREACH (node, parent) {
        if (width_of(drawing, node) < NARROWEST)
            continue;
        if (node->runtime[0] && !drawing->summary->has_before)
            node_child(node_child(&drawing->legend, node->runtime, "", ""), node->tier,
                       node->runtime, node->tier);
        drawing->largest_change =
            MAX(drawing->largest_change, fabs(summary_change(drawing->summary, node->total)));
        survey(drawing, node, depth + 1);
    }
}

/* A hue for each runtime, a shade of it for each tier, and a pale one for what is inlined. */
static void put_colour(const struct drawing *drawing, const struct node *node)
{
    static const int hues[] = {125, 205, 280, 50, 330, 170};
    size_t index = 0, shade = 0;

    if (text_equal(node->runtime, RUNTIME_KERNEL) || text_equal(node->runtime, RUNTIME_NATIVE) ||
        !node->runtime[0]) {
        fputs(text_equal(node->runtime, RUNTIME_KERNEL) ? "#f5b77e"
              : node->runtime[0]                        ? "#e3cfc4"
                                                        : "#ddd",
              drawing->out);
        return;
    }
    NODE_FOREACH (runtime, &drawing->legend) {
        if (!text_equal(runtime->name, node->runtime)) {
            index += !text_equal(runtime->name, RUNTIME_KERNEL) &&
                     !text_equal(runtime->name, RUNTIME_NATIVE);
            continue;
        }
        if (text_equal(node->tier, TIER_INLINED)) {
            fprintf(drawing->out, "hsl(%d,45%%,92%%)", hues[index % ARRAY_SIZE(hues)]);
            return;
        }
        NODE_FOREACH (tier, runtime)
            shade += strcmp(tier->name, node->tier) < 0;

        double step = ((double)shade + 0.5) / HASH_COUNT(runtime->children);

        fprintf(drawing->out, "hsl(%.0f,60%%,%.0f%%)",
                hues[index % ARRAY_SIZE(hues)] - 35 + 70 * step, 82.0 - 14.0 * (double)(shade % 3));
        return;
    }
}

static void put_change_colour(const struct drawing *drawing, double change)
{
    fprintf(drawing->out, "hsl(%d,85%%,%.0f%%)", change > 0 ? 5 : 215,
            95 - 33 * fabs(change) / MAX(drawing->largest_change, NARROWEST));
}

static void put_box(const char *element, double x, size_t y, double width, FILE *out)
{
    fprintf(out, "<%s x='%.4f%%' y='%zu' width='%.4f%%' height='%d'", element, PERCENT * x, y,
            PERCENT * width, ROW - 1);
}

static void draw_frame(const struct drawing *drawing, const struct node *node, double x, size_t y)
{
    double width = width_of(drawing, node), change = summary_change(drawing->summary, node->total);
    size_t start = label_start(node_title(node));
    FILE *out = drawing->out;

    put_box("rect class='f'", x, y, width, out);
    fprintf(out, " data-x='%.6f' data-w='%.6f' data-s='%zu' fill='", x, width, start);
    if (drawing->summary->has_before)
        put_change_colour(drawing, change);
    else
        put_colour(drawing, node);
    fputs("'><title>", out);
    put_text(node_title(node), out);
    fputc('\n', out);
    put_text(node->runtime, out);
    fputc(' ', out);
    put_text(node->tier, out);
    fprintf(out, "\n%lu samples, %.2f%%", node->total[SIDE_NOW].samples, PERCENT * width);
    if (drawing->summary->has_before)
        fprintf(out, ", %+.2f points", PERCENT * change);
    fputs("</title></rect>\n", out);
    if (width < LABELLED)
        return;
    put_box("svg class='l'", x, y, width, out);
    fputs(">" LABEL_TEXT, out);
    put_text(node_title(node) + start, out);
    fputs("</text></svg>\n", out);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void draw(const struct drawing *drawing, const struct node *parent, double x, size_t y)
{
    NODE_FOREACH (node, parent) {
        double width = width_of(drawing, node);

        if (width >= NARROWEST) {
            draw_frame(drawing, node, x, y);
            draw(drawing, node, x, y - ROW);
        }
        x += width;
    }
}

static void draw_legend(const struct drawing *drawing, size_t y)
{
    size_t count = 0;

    NODE_FOREACH (runtime, &drawing->legend) {
        NODE_FOREACH (tier, runtime) {
            fprintf(
                drawing->out, "<svg x='%zu%%' y='%zu'><rect x='6' width='12' height='12' fill='",
                count % LEGEND_COLUMNS * 100 / LEGEND_COLUMNS, y + count / LEGEND_COLUMNS * ROW);
            put_colour(drawing, tier);
            fputs("'/><text x='22' y='11'>", drawing->out);
            put_text(tier->runtime, drawing->out);
            fputc(' ', drawing->out);
            put_text(tier->tier, drawing->out);
            fputs("</text></svg>\n", drawing->out);
            count++;
        }
    }
}

void flame_graph_print(struct summary *summary, const char *title, FILE *out)
{
    struct drawing drawing = {summary, .out = out};
    char clean[PATH_MAX];
    size_t entries = 0;

    survey(&drawing, &summary->stacks, 0);
    HASH_SORT(drawing.legend.children, compare_names);
    NODE_FOREACH (runtime, &drawing.legend) {
        HASH_SORT(runtime->children, compare_names);
        entries += HASH_COUNT(runtime->children);
    }

    /* The caption and the legend are below the root, which is where a reader starts. */
    size_t bottom = (drawing.depth + 1) * ROW;

    fprintf(
        out,
        "<?xml version='1.0' encoding='UTF-8'?>\n<svg xmlns='http://www.w3.org/2000/svg' "
        "width='100%%' height='%zu'>\n%s<script><![CDATA[\n%s]]></script>\n%s<text x='6' y='%zu'>",
        bottom + CAPTION + howmany(entries, LEGEND_COLUMNS) * ROW, style, flame_graph_script,
        background, bottom + ROW);
    text_clean(clean, sizeof(clean), title, strlen(title));
    put_text(clean, out);
    fprintf(
        out,
        ": %lu samples, %.1f%% in JIT code.%s Click a frame to zoom, and the background to "
        "reset.</text>\n",
        summary->all[SIDE_NOW].samples, PERCENT * summary_share(summary, summary->jit, SIDE_NOW),
        summary->has_before ? " Red has a larger share than before, and blue a smaller one." : "");
    draw_legend(&drawing, bottom + CAPTION);
    draw(&drawing, &summary->stacks, 0, bottom - ROW);
    fputs("</svg>\n", out);
    node_free(&drawing.legend);
}
