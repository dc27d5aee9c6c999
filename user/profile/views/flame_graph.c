/*
 * The file holds a still picture, all the stacks, and the scripts that draw those in its place.
 * flame_stacks.js describes the form of the stacks.
 */
#include "profile/views/flame_graph.h"

#include "base/text.h"
#include "profile/views/flame_picture.h"
#include "profile/views/label.h"
#include "profile/views/rows.h"

/* libxml2 refuses a text of more than 10 MB. */
#define NODES_PER_ELEMENT 100000
#define FRAMES_PER_ELEMENT 500

#define EMBED(name, file)                                                                     \
    extern const char name[];                                                                 \
    asm(".pushsection .rodata\n" #name ": .incbin \"user/profile/views/" file "\"\n.byte 0\n" \
        ".popsection")

EMBED(flame_graph_style, "flame_graph.css");
EMBED(flame_stacks_script, "flame_stacks.js");
EMBED(flame_graph_script, "flame_graph.js");

struct stack_writer {
    struct node known; /* the frames so far, each with its number as its samples */
    size_t nodes;
    FILE *out;
};

static json_t *describe_colour(uint32_t colour)
{
    return json_sprintf("#%06x", colour);
}

static void put_json(const char *class, json_t *value, FILE *out)
{
    AUTO_FREE char *text = must_have(json_dumps(value, JSON_COMPACT));

    fprintf(out, "<metadata class='%s'>", class);
    xml_put_text(text, out);
    fputs("</metadata>\n", out);
    json_decref(value);
}

static json_t *describe_frame(const struct node *frame, const runtime_palette *palette)
{
    struct swatch tier = swatch_of_tier(frame->runtime, frame->tier);
    uint32_t colour = runtime_palette_find(palette, frame->runtime);

    return json_pack("[s s s I o o s o]", frame->name, frame->runtime, frame->tier,
                     (json_int_t)label_start(frame->name), describe_colour(colour),
                     describe_colour(colour_paler(colour)), tier.label,
                     describe_colour(tier.colour));
}

static uint64_t frame_number(struct stack_writer *writer, const struct node *node)
{
    struct node *frame = node_child(&writer->known, node_title(node), node->runtime, node->tier);
    uint64_t *number = &frame->own[SIDE_NOW].samples;

    *number = *number ?: HASH_COUNT(writer->known.children);
    return *number - 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void put_stacks(struct stack_writer *writer, const struct node *parent)
{
    NODE_FOREACH (node, parent) {
        if (++writer->nodes % NODES_PER_ELEMENT == 0)
            fputs("</metadata>\n<metadata class='stacks'>", writer->out);
        fprintf(writer->out, "%lu(", frame_number(writer, node));
        if (node->own[SIDE_NOW].samples)
            fprintf(writer->out, "%lus%luw", node->own[SIDE_NOW].samples,
                    node->own[SIDE_NOW].weight);
        if (node->own[SIDE_BEFORE].samples)
            fprintf(writer->out, "%lub", node->own[SIDE_BEFORE].weight);
        put_stacks(writer, node);
        fputc(')', writer->out);
    }
}

static void put_data(struct summary *summary, const runtime_palette *palette, const char *caption,
                     FILE *out)
{
    struct stack_writer writer = {.out = out};

    put_json("about", json_pack("{ss sb}", "caption", caption, "hasBefore", summary->has_before),
             out);
    fputs("<metadata class='stacks'>", out);
    put_stacks(&writer, &summary->stacks);
    fputs("</metadata>\n", out);
    for (const struct node *frame = writer.known.children; frame;) {
        json_t *some = json_array();

        for (; frame && json_array_size(some) < FRAMES_PER_ELEMENT; frame = frame->hh.next)
            json_array_append_new(some, describe_frame(frame, palette));
        put_json("frames", some, out);
    }
    node_free(&writer.known);
}

void flame_graph_print(struct summary *summary, const char *title, FILE *out)
{
    AUTO_VECTOR runtime_palette palette = runtime_palette_new(summary);
    CLEANUP(flame_picture_free) struct flame_picture picture = flame_picture_new(summary, &palette);
    char clean[PATH_MAX];

    text_clean(clean, sizeof(clean), title, strlen(title));

    AUTO_FREE char *caption = xprintf(
        "%s: %lu samples, %.1f%% in JIT code.%s", clean, summary->all[SIDE_NOW].samples,
        PERCENT * summary_share(summary, summary->jit, SIDE_NOW),
        summary->has_before ? " Red has a larger share than before, and blue a smaller one." : "");

    fprintf(out,
            "<?xml version='1.0' encoding='UTF-8'?>\n"
            "<svg xmlns='http://www.w3.org/2000/svg' width='100%%' height='%zu'>\n"
            "<style>\n%s</style>\n<rect width='100%%' height='100%%' fill='#fff'/>\n",
            flame_picture_height(&picture), flame_graph_style);
    put_data(summary, &palette, caption, out);
    fputs("<g id='picture'>\n", out);
    flame_picture_print(&picture, caption, out);
    fprintf(out, "</g>\n<script><![CDATA[\n%s%s]]></script>\n</svg>\n", flame_stacks_script,
            flame_graph_script);
}
