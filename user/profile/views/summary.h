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

/* Zero is the empty summary. */
struct summary {
    struct node stacks; /* by command, and then from the root to the leaf */
    struct node rankings[RANKINGS];
    struct amount all[SIDES], jit[SIDES];
    struct node caveats; /* of the leaves */
    enum measure measure;
    bool has_before;
};

/* Adds one event's samples to one side of a summary. */
struct summary_view {
    struct sample_view view;
    struct summary *summary;
    enum side side;
    size_t event;
    uint64_t weight; /* of the sample at hand */
};

void summary_free(struct summary *summary);
struct summary_view summary_view_new(struct summary *summary, enum side side, size_t event);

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
