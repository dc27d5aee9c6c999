/* Samples added up under names. A ranking is one level of such a tree, and a flame graph is all. */
#pragma once

#include <uthash.h>

#include "base/memory.h"

/* Two recordings can be added up side by side. */
enum side {
    SIDE_NOW,
    SIDE_BEFORE,
    SIDES,
};

struct amount {
    uint64_t samples;
    uint64_t weight; /* the sum of their periods */
};

/* Zero is an empty root. */
struct node {
    const char *name, *runtime, *tier; /* together its key; "" where there is none */
    char *title;                       /* what people are shown in place of the name, or NULL */
    struct amount own[SIDES];          /* of the samples that end here */
    struct amount total[SIDES];        /* of those that end here or further in */
    uint64_t last_sample;              /* so that recursion counts once */
    struct node *children;
    struct node *last_child; /* that was asked for, and most likely is next */
    struct node *function;   /* for a frame of a stack: its row among the functions */
    UT_hash_handle hh;
};

/* Frees its children. */
void node_free(struct node *node);
/* Finds or adds one. */
struct node *node_child(struct node *parent, const char *name, const char *runtime,
                        const char *tier);

#define NODE_FOREACH(child, parent) \
    for (struct node *child = (parent)->children; child; child = child->hh.next)

static inline const char *node_title(const struct node *node)
{
    return node->title ?: node->name;
}

static inline void amount_add(struct amount *amount, uint64_t weight)
{
    amount->samples++;
    amount->weight += weight;
}

typedef VECTOR(const struct node *) node_list;

/*
 * Their children, so that those of one function, in its tiers, are together. The caller frees it.
 */
node_list node_list_children(const node_list *parents);
/* In such a list, those of the function that begins at `first`. It is a part of that list. */
node_list node_list_function(const node_list *children, size_t first);
