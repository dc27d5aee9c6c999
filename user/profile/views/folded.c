#include "profile/views/folded.h"

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void fold(const struct summary *summary, const struct node *parent, struct buffer *line,
                 FILE *out)
{
    size_t before = line->size;

    NODE_FOREACH (node, parent) {
        line->size = before;
        buffer_add_text(line, before ? ";" : "");
        for (const char *at = node_title(node); *at; at++)
            buffer_add(line, *at == ';' ? ":" : at, 1);
        if (node->own[SIDE_NOW].samples || node->own[SIDE_BEFORE].samples) {
            fwrite(line->data, 1, line->size, out);
            if (summary->has_before)
                fprintf(out, " %lu", node->own[SIDE_BEFORE].samples);
            fprintf(out, " %lu\n", node->own[SIDE_NOW].samples);
        }
        fold(summary, node, line, out);
    }
}

void folded_print(struct summary *summary, FILE *out)
{
    AUTO_BUFFER struct buffer line = {};

    fold(summary, &summary->stacks, &line, out);
}
