/*
 * The colours of a flame graph. They are from Paul Tol's "light" scheme, which is made for black
 * labels, and for readers who are colour-blind.
 */
#pragma once

#include "profile/views/summary.h"

struct swatch {
    const char *label;
    uint32_t colour; /* as 0xRRGGBB */
};

/* With tiers merged, each runtime has a colour. Zero is empty. */
typedef VECTOR(struct swatch) runtime_palette;

/* The busiest runtimes get the colours that differ most. Their names must outlast it. */
runtime_palette runtime_palette_new(struct summary *summary);
uint32_t runtime_palette_find(const runtime_palette *palette, const char *runtime);
/* For a function that is mostly inlined. */
uint32_t colour_paler(uint32_t colour);
/* With tiers split, each kind of code has one. */
struct swatch swatch_of_tier(const char *runtime, const char *tier);
