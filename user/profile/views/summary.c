#include "profile/views/summary.h"

#include "base/text.h"
#include "formats/control_protocol.h"
#include "symbols/symbol_detail.h"

void summary_free(struct summary *summary)
{
    free(summary->event);
    node_free(&summary->stacks);
    node_free(&summary->caveats);
    for (int i = 0; i < RANKINGS; i++)
        node_free(&summary->rankings[i]);
}

struct node *summary_pass(struct summary *summary, struct node *node)
{
    const struct amount *all = summary->all;
    uint64_t number = all[SIDE_NOW].samples + all[SIDE_BEFORE].samples;

    if (node->last_sample != number)
        amount_add(&node->total[summary->side], summary->weight);
    node->last_sample = number;
    return node;
}

struct node *summary_end_in(struct summary *summary, struct node *node)
{
    amount_add(&summary_pass(summary, node)->own[summary->side], summary->weight);
    return node;
}

static struct node *row_of_text(struct node *parent, const char *raw, const char *runtime)
{
    char name[SYMBOL_TEXT_MAX];

    text_clean(name, sizeof(name), raw, strlen(raw));
    return node_child(parent, name, runtime, "");
}

struct node *summary_line_row(struct node *parent, const struct frame *frame)
{
    AUTO_FREE char *name = xprintf("%s:%lu", frame->file, frame->line);

    return row_of_text(parent, name, frame->runtime);
}

static void rank(struct summary *summary, enum ranking ranking, const char *raw,
                 const char *runtime)
{
    summary_end_in(summary, row_of_text(&summary->rankings[ranking], raw, runtime));
}

static void rank_details(struct summary *summary, const struct frame *leaf)
{
    const struct symbol *symbol = leaf->code.symbol;
    struct cursor facts = symbol_detail_find(symbol, DETAIL_FACTS);
    struct span part;

    if (leaf->file)
        summary_end_in(summary, summary_line_row(&summary->rankings[RANKING_LINES], leaf));
    if (leaf->caveat)
        summary_end_in(summary, node_child(&summary->caveats, leaf->caveat, leaf->runtime, ""));
    if (span_find(symbol, DETAIL_PARTS, leaf->offset, &part))
        rank(summary, RANKING_MICRO_OPS, part.text, leaf->runtime);
    if (symbol->class->kind != KIND_TRACE)
        return;

    AUTO(json_decref)
    json_t *shape = facts.left ? json_loadb(facts.data, facts.left, 0, NULL) : NULL;
    const json_t *parent = json_object_get(shape, "parent");

    rank(summary, RANKING_TRACES, symbol->name, leaf->runtime);
    if (parent && !json_is_null(parent))
        rank(summary, RANKING_SIDE_EXITS, symbol->name, leaf->runtime);
}

static const char *tier_of(const struct frame *frame)
{
    return frame->kind == FRAME_INLINED ? TIER_INLINED : frame->tier;
}

/* A version's name may have changed as its function's has, so from before it goes by its tier. */
static struct node *version_of(const struct summary *summary, const struct frame *leaf,
                               struct node *function)
{
    const char *name = leaf->kind == FRAME_STUB ? leaf->function : leaf->code.symbol->name;
    struct node *of_tier = NULL;

    if (summary->side == SIDE_BEFORE)
        NODE_FOREACH (version, function)
            if (text_equal(version->tier, tier_of(leaf)) &&
                (!of_tier || text_equal(version->name, name)))
                of_tier = version;
    return of_tier ?: node_child(function, name, leaf->runtime, tier_of(leaf));
}

static void rank_leaf(struct summary *summary, const struct frame *leaf, struct node *function)
{
    struct node *runtime =
        node_child(&summary->rankings[RANKING_RUNTIMES], leaf->runtime, leaf->runtime, "");

    summary_end_in(summary, runtime);
    summary_end_in(summary, function);
    if (leaf->kind == FRAME_JIT || leaf->kind == FRAME_INLINED || leaf->kind == FRAME_STUB)
        amount_add(&summary->jit[summary->side], summary->weight);
    if (!leaf->code.symbol)
        return;
    if (leaf->tier[0])
        summary_end_in(summary, node_child(runtime, leaf->tier, leaf->runtime, leaf->tier));
    summary_end_in(summary, version_of(summary, leaf, function));
    rank_details(summary, leaf);
}

static void rank_origin(struct summary *summary, const frame_list *frames)
{
    const struct frame *origin = NULL;

    VECTOR_FOREACH (frame, frames) {
        if (frame->code.symbol && frame->kind != FRAME_STUB) {
            origin = frame;
            break;
        }
        origin = origin ?: frame->kind == FRAME_KERNEL ? NULL : frame;
    }
    origin = origin ?: frames->items;

    AUTO_FREE char *name = origin->file ? xprintf("%s at %s:%lu", frame_title(origin),
                                                  basename(origin->file), origin->line)
                                        : xstrdup(frame_title(origin));

    rank(summary, RANKING_ORIGINS, name, origin->runtime);
}

static struct node *descend(struct summary *summary, struct node *node, const struct frame *frame)
{
    struct node *child =
        node_child(summary_pass(summary, node), frame->function, frame->runtime, tier_of(frame));

    child->function = child->function
                          ?: node_child(&summary->rankings[RANKING_FUNCTIONS], frame->function,
                                        frame->runtime, "");
    summary_pass(summary, child->function);
    if (frame->title) {
        child->title = child->title ?: xstrdup(frame->title);
        child->function->title = child->function->title ?: xstrdup(frame->title);
    }
    return child;
}

static int add(struct sample_view *base, const struct sample *sample)
{
    static const struct frame cut_mark = {.function = CUT_NAME, .runtime = "", .tier = "stub"};
    struct summary *summary = CONTAINER_OF(base, struct summary, view);

    if (summary->side == SIDE_NOW) {
        summary->first_stamp = MIN(summary->first_stamp ?: sample->stamp, sample->stamp);
        summary->last_stamp = MAX(summary->last_stamp, sample->stamp);
    }
    summary->weight = sample->weight;
    amount_add(&summary->all[summary->side], sample->weight);

    struct node *node =
        node_child(summary_pass(summary, &summary->stacks), sample->process->name, "", "");

    if (sample->cut)
        node = descend(summary, node, &cut_mark);
    for (size_t i = sample->frames.count; i--;)
        node = descend(summary, node, &sample->frames.items[i]);
    summary_end_in(summary, node);
    rank_leaf(summary, sample->frames.items, node->function);
    if (summary->measure != MEASURE_RUNNING)
        rank_origin(summary, &sample->frames);
    return 0;
}

struct summary summary_new(void)
{
    return (struct summary){{add, .needs_names = true}};
}
