#include "profile/views/summary.h"

#include "base/text.h"
#include "formats/control_protocol.h"
#include "symbols/symbol_detail.h"

void summary_free(struct summary *summary)
{
    node_free(&summary->stacks);
    node_free(&summary->caveats);
    for (int i = 0; i < RANKINGS; i++)
        node_free(&summary->rankings[i]);
}

/* Counts the sample at hand as one that goes through the node. */
static struct node *pass(struct summary_view *view, struct node *node)
{
    const struct amount *all = view->summary->all;
    uint64_t number = all[SIDE_NOW].samples + all[SIDE_BEFORE].samples;

    if (node->last_sample != number)
        amount_add(&node->total[view->side], view->weight);
    node->last_sample = number;
    return node;
}

static struct node *end_in(struct summary_view *view, struct node *node)
{
    amount_add(&pass(view, node)->own[view->side], view->weight);
    return node;
}

static void rank(struct summary_view *view, enum ranking ranking, const char *raw,
                 const char *runtime)
{
    char name[SYMBOL_TEXT_MAX];

    text_clean(name, sizeof(name), raw, strlen(raw));
    end_in(view, node_child(&view->summary->rankings[ranking], name, runtime, ""));
}

static void rank_details(struct summary_view *view, const struct frame *leaf)
{
    const struct symbol *symbol = leaf->code.symbol;
    struct cursor facts = symbol_detail_find(symbol, DETAIL_FACTS);
    struct span part;

    if (leaf->file) {
        AUTO_FREE char *name = xprintf("%s:%lu", leaf->file, leaf->line);

        rank(view, RANKING_LINES, name, leaf->runtime);
    }
    if (leaf->caveat)
        end_in(view, node_child(&view->summary->caveats, leaf->caveat, leaf->runtime, ""));
    if (span_find(symbol, DETAIL_PARTS, leaf->offset, &part))
        rank(view, RANKING_MICRO_OPS, part.text, leaf->runtime);
    if (symbol->class->kind != KIND_TRACE)
        return;

    AUTO(json_decref)
    json_t *shape = facts.left ? json_loadb(facts.data, facts.left, 0, NULL) : NULL;
    const json_t *parent = json_object_get(shape, "parent");

    rank(view, RANKING_TRACES, symbol->name, leaf->runtime);
    if (parent && !json_is_null(parent))
        rank(view, RANKING_SIDE_EXITS, symbol->name, leaf->runtime);
}

static const char *tier_of(const struct frame *frame)
{
    return frame->kind == FRAME_INLINED ? TIER_INLINED : frame->tier;
}

static void rank_leaf(struct summary_view *view, const struct frame *leaf, struct node *function)
{
    struct summary *summary = view->summary;
    struct node *runtime =
        node_child(&summary->rankings[RANKING_RUNTIMES], leaf->runtime, leaf->runtime, "");

    end_in(view, runtime);
    end_in(view, function);
    if (leaf->kind == FRAME_JIT || leaf->kind == FRAME_INLINED || leaf->kind == FRAME_STUB)
        amount_add(&summary->jit[view->side], view->weight);
    if (!leaf->code.symbol)
        return;
    if (leaf->tier[0])
        end_in(view, node_child(runtime, leaf->tier, leaf->runtime, leaf->tier));
    end_in(view,
           node_child(function, leaf->kind == FRAME_STUB ? leaf->function : leaf->code.symbol->name,
                      leaf->runtime, tier_of(leaf)));
    rank_details(view, leaf);
}

static void rank_origin(struct summary_view *view, const frame_list *frames)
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

    AUTO_FREE char *name = origin->file ? xprintf("%s at %s:%lu", origin->title ?: origin->function,
                                                  basename(origin->file), origin->line)
                                        : xstrdup(origin->title ?: origin->function);

    rank(view, RANKING_ORIGINS, name, origin->runtime);
}

static struct node *descend(struct summary_view *view, struct node *node, const struct frame *frame)
{
    struct node *child =
        node_child(pass(view, node), frame->function, frame->runtime, tier_of(frame));

    child->function = child->function
                          ?: node_child(&view->summary->rankings[RANKING_FUNCTIONS],
                                        frame->function, frame->runtime, "");
    pass(view, child->function);
    if (frame->title) {
        child->title = child->title ?: xstrdup(frame->title);
        child->function->title = child->function->title ?: xstrdup(frame->title);
    }
    return child;
}

static int add(struct sample_view *base, const struct sample *sample)
{
    static const struct frame cut_mark = {.function = CUT_NAME, .runtime = "", .tier = "stub"};
    struct summary_view *view = CONTAINER_OF(base, struct summary_view, view);
    struct summary *summary = view->summary;

    if (sample->event != view->event)
        return 0;
    view->weight = sample->weight;
    amount_add(&summary->all[view->side], sample->weight);

    struct node *node = node_child(pass(view, &summary->stacks), sample->command, "", "");

    if (sample->cut)
        node = descend(view, node, &cut_mark);
    for (size_t i = sample->frames.count; i--;)
        node = descend(view, node, &sample->frames.items[i]);
    end_in(view, node);
    rank_leaf(view, sample->frames.items, node->function);
    if (summary->measure != MEASURE_RUNNING)
        rank_origin(view, &sample->frames);
    return 0;
}

struct summary_view summary_view_new(struct summary *summary, enum side side, size_t event)
{
    summary->has_before |= side == SIDE_BEFORE;
    return (struct summary_view){{add, .needs_names = true}, summary, side, event};
}
