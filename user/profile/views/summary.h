/*
 * Where the time of one profile, or of two, went. Tables, folded stacks and flame graphs show it.
 */
#pragma once

#include "profile/sample.h"
#include "profile/views/sample_tree.h"

/* What stands for the tier of an inlined function, in stacks and among its versions. */
#define TIER_INLINED "inlined"

/* What the weight of a sample is. */
enum measure {
    MEASURE_RUNNING,
    MEASURE_WAITING, /* in nanoseconds */
    MEASURE_EVENTS,  /* of the kernel, such as a tracepoint's */
};

enum ranking {
    /* Where each sample ends in the kernel: the innermost function of a runtime, or of the user. */
    RANKING_ORIGINS,
    RANKING_RUNTIMES,  /* each with its tiers */
    RANKING_FUNCTIONS, /* each with its versions */
    RANKING_LINES,
    RANKING_TRACES,
    RANKING_SIDE_EXITS,
    RANKING_MICRO_OPS,
    RANKINGS,
};

struct summary {
    struct sample_view view;
    enum side side;  /* that samples are added to */
    uint64_t weight; /* of the sample at hand */

    struct node stacks; /* by command, and then from the root to the leaf */
    struct node rankings[RANKINGS];
    struct amount all[SIDES], jit[SIDES];
    struct node caveats; /* of the leaves */
    bool has_before;

    /* Of the side that is now. */
    uint64_t first_stamp, last_stamp;
    uint64_t date; /* of the first sample */
    char *event;
    enum measure measure;
    bool weighs_time; /* in nanoseconds */
};

struct summary summary_new(void);
void summary_free(struct summary *summary);

/* These count the sample at hand: as one that goes through a node, or as one that ends there. */
struct node *summary_pass(struct summary *summary, struct node *node);
struct node *summary_end_in(struct summary *summary, struct node *node);
/* The child for the line of a frame that has one. */
struct node *summary_line_row(struct node *parent, const struct frame *frame);

/* Of all the time of that side, from 0 to 1. */
static inline double summary_share(const struct summary *summary, const struct amount *amounts,
                                   enum side side)
{
    return (double)amounts[side].weight / (double)MAX(summary->all[side].weight, 1);
}

static inline double summary_change(const struct summary *summary, const struct amount *amounts)
{
    return summary_share(summary, amounts, SIDE_NOW) - summary_share(summary, amounts, SIDE_BEFORE);
}
