#include "profile/views/folded.h"

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
static void fold(const struct summary *summary, const node_list *parents, struct buffer *line,
                 FILE *out)
{
    AUTO_VECTOR node_list children = node_list_children(parents);
    size_t before = line->size;

    for (size_t first = 0; first < children.count;) {
        node_list alike = node_list_function(&children, first);
        uint64_t samples[SIDES] = {};

        line->size = before;
        buffer_add_text(line, before ? ";" : "");
        for (const char *at = node_title(children.items[first]); *at; at++)
            buffer_add(line, *at == ';' ? ":" : at, 1);
        first += alike.count;
        VECTOR_FOREACH (node, &alike)
            for (enum side side = 0; side < SIDES; side++)
                samples[side] += (*node)->own[side].samples;
        if (samples[SIDE_NOW] || samples[SIDE_BEFORE]) {
            fwrite(line->data, 1, line->size, out);
            if (summary->has_before)
                fprintf(out, " %lu", samples[SIDE_BEFORE]);
            fprintf(out, " %lu\n", samples[SIDE_NOW]);
        }
        fold(summary, &alike, line, out);
    }
}

void folded_print(struct summary *summary, FILE *out)
{
    AUTO_BUFFER struct buffer line = {};

    fold(summary, &(node_list){&(const struct node *){&summary->stacks}, 1}, &line, out);
}
