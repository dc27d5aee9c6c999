#include "profile/views/sample_tree.h"

#include "base/buffer.h"
#include "base/hash.h"
#include "base/text.h"

/* Each parent has a hash table, and most have one child. */
#undef HASH_INITIAL_NUM_BUCKETS
#undef HASH_INITIAL_NUM_BUCKETS_LOG2
#define HASH_INITIAL_NUM_BUCKETS 2U
#define HASH_INITIAL_NUM_BUCKETS_LOG2 1U

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than one record is long */
void node_free(struct node *node)
{
    HASH_FREE(node->children, child, {
        node_free(child);
        free(child->title);
    });
}

struct node *node_child(struct node *parent, const char *name, const char *runtime,
                        const char *tier)
{
    AUTO_BUFFER struct buffer key = {};
    struct node *child = parent->last_child;

    if (child && text_equal(child->name, name) && text_equal(child->runtime, runtime) &&
        text_equal(child->tier, tier))
        return child;
    buffer_add(&key, name, strlen(name) + 1);
    buffer_add(&key, runtime, strlen(runtime) + 1);
    buffer_add(&key, tier, strlen(tier) + 1);
    HASH_FIND(hh, parent->children, key.data, key.size, child);
    if (!child) {
        child = must_have(calloc(1, sizeof(*child) + key.size));
        child->name = memcpy(child + 1, key.data, key.size);
        child->runtime = child->name + strlen(name) + 1;
        child->tier = child->runtime + strlen(runtime) + 1;
        HASH_ADD_KEYPTR(hh, parent->children, child->name, key.size, child);
    }
    return parent->last_child = child;
}

static int compare_functions(const void *a, const void *b)
{
    const struct node *x = *(void *const *)a, *y = *(void *const *)b;

    return strcmp(node_title(x), node_title(y)) ?: strcmp(x->runtime, y->runtime);
}

node_list node_list_children(const node_list *parents)
{
    node_list children = {};

    VECTOR_FOREACH (parent, parents)
        NODE_FOREACH (child, *parent)
            VECTOR_PUSH(&children, child);
    VECTOR_SORT(&children, compare_functions);
    return children;
}

node_list node_list_function(const node_list *children, size_t first)
{
    node_list alike = {children->items + first};

    while (first + alike.count < children->count &&
           compare_functions(alike.items, alike.items + alike.count) == 0)
        alike.count++;
    return alike;
}
