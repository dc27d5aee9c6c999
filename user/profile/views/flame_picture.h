/*
 * What a flame graph shows where its script does not run, as in an <img>: the stacks with their
 * tiers merged and the root on top, under a caption and a legend.
 */
#pragma once

#include "profile/views/flame_colours.h"

struct flame_picture {
    struct summary *summary;
    const runtime_palette *palette;
    VECTOR(struct flame_box) boxes;
    struct node legend; /* by runtime, and by whether it is inlined */
    size_t rows;
    double largest_change;
};

struct flame_picture flame_picture_new(struct summary *summary, const runtime_palette *palette);
void flame_picture_free(struct flame_picture *picture);
size_t flame_picture_height(const struct flame_picture *picture);
void flame_picture_print(const struct flame_picture *picture, const char *caption, FILE *out);

/* As the content of an XML element. */
void xml_put_text(const char *text, FILE *out);
