#include "profile/views/flame_colours.h"

#include "base/text.h"
#include "runtimes/runtime.h"

#define BLUE 0x77aadd
#define CYAN 0x99ddff
#define MINT 0x44bb99
#define PEAR 0xbbcc33
#define OLIVE 0xaaaa00
#define YELLOW 0xeedd88
#define ORANGE 0xee8866
#define PINK 0xffaabb
#define GREY 0xdddddd
#define DARK_GREY 0x999999
#define CHANNELS 3

static const struct swatch fixed[] = {
    {RUNTIME_NATIVE, YELLOW}, {RUNTIME_KERNEL, ORANGE}, {RUNTIME_UNNAMED, DARK_GREY}, {"", GREY}};

static const struct swatch *find(const struct swatch *swatches, size_t count, const char *label)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(swatches[i].label, label))
            return &swatches[i];
    return NULL;
}

static int compare_totals(const struct node *a, const struct node *b)
{
    return COMPARE(b->total[SIDE_NOW].weight, a->total[SIDE_NOW].weight)
               ?: strcmp(a->name, b->name);
}

runtime_palette runtime_palette_new(struct summary *summary)
{
    static const uint32_t colours[] = {BLUE, MINT, PINK, OLIVE, CYAN, PEAR};
    CLEANUP(node_free) struct node widest = {};
    runtime_palette palette = {};

    /* A runtime may be only in callers, so it counts as much as its widest function. */
    NODE_FOREACH (function, &summary->rankings[RANKING_FUNCTIONS]) {
        struct node *runtime = node_child(&widest, function->runtime, "", "");

        runtime->function = function;
        runtime->total[SIDE_NOW].weight =
            MAX(runtime->total[SIDE_NOW].weight, function->total[SIDE_NOW].weight);
    }
    HASH_SORT(widest.children, compare_totals);
    NODE_FOREACH (runtime, &widest)
        if (!find(fixed, ARRAY_SIZE(fixed), runtime->name))
            VECTOR_PUSH(&palette, (struct swatch){runtime->function->runtime,
                                                  colours[palette.count % ARRAY_SIZE(colours)]});
    for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
        VECTOR_PUSH(&palette, fixed[i]);
    return palette;
}

uint32_t runtime_palette_find(const runtime_palette *palette, const char *runtime)
{
    return find(palette->items, palette->count, runtime)->colour;
}

uint32_t colour_paler(uint32_t colour)
{
    uint32_t paler = 0;

    for (int shift = 0; shift < CHANNELS * NBBY; shift += NBBY)
        paler |= ((colour >> shift & UINT8_MAX) + UINT8_MAX) / 2 << shift;
    return paler;
}

struct swatch swatch_of_tier(const char *runtime_name, const char *tier)
{
    const struct swatch *own = find(fixed, ARRAY_SIZE(fixed), runtime_name);
    const struct runtime *runtime = runtime_find(runtime_name);

    if (own)
        return *own;
    if (text_equal(tier, TIER_INLINED))
        return (struct swatch){"inlined", colour_paler(BLUE)};
    if (text_equal(tier, "interpreter"))
        return (struct swatch){"interpreted", PINK};
    if (text_equal(tier, code_kind_name(KIND_STUB)) ||
        text_equal(tier, code_kind_name(KIND_REGEXP)))
        return (struct swatch){"stub or regexp", OLIVE};
    if (runtime && runtime->top_tiers && !text_list_has(runtime->top_tiers, tier))
        return (struct swatch){"lower tier", MINT};
    return (struct swatch){"top tier", BLUE};
}
