#include "journal/ancestry.h"

#include "base/hash.h"

struct ancestry_node {
    struct process_id id;
    VECTOR(struct ancestry_node *) parents;
    bool needed;
    UT_hash_handle hh;
};

static struct ancestry_node *find(const struct ancestry *ancestry, const struct process_id *id)
{
    struct ancestry_node *node;

    HASH_FIND(hh, ancestry->nodes, id, sizeof(*id), node);
    return node;
}

static struct ancestry_node *find_or_add(struct ancestry *ancestry, const struct process_id *id)
{
    struct ancestry_node *node = find(ancestry, id);

    if (!node) {
        node = NEW(struct ancestry_node);
        node->id = *id;
        HASH_ADD(hh, ancestry->nodes, id, sizeof(*id), node);
    }
    return node;
}

static bool wants_records(struct entry_visitor *visitor, const struct process_id *process)
{
    return false;
}

static void visit(struct entry_visitor *visitor, const struct journal_entry *entry)
{
    struct ancestry *ancestry = CONTAINER_OF(visitor, struct ancestry, visitor);

    if (entry->type != JOURNAL_FORK && entry->type != JOURNAL_SHARED)
        return;

    struct ancestry_node *child = find_or_add(ancestry, &entry->process);
    struct ancestry_node *parent = find_or_add(ancestry, &entry->parent);

    if (child->parents.count == 0 || child->parents.items[child->parents.count - 1] != parent)
        VECTOR_PUSH(&child->parents, parent);
}

struct ancestry ancestry_new(void)
{
    return (struct ancestry){{wants_records, visit}};
}

void ancestry_free(struct ancestry *ancestry)
{
    HASH_FREE(ancestry->nodes, node, free(node->parents.items));
}

void ancestry_resolve(struct ancestry *ancestry, bool (*wants)(pid_t pid, const void *context),
                      const void *context)
{
    AUTO_VECTOR VECTOR(struct ancestry_node *) queue = {};

    for (struct ancestry_node *node = ancestry->nodes; node; node = node->hh.next)
        if (wants((pid_t)node->id.pid, context))
            VECTOR_PUSH(&queue, node);
    while (queue.count) {
        struct ancestry_node *node = queue.items[--queue.count];

        if (node->needed)
            continue;
        node->needed = true;
        VECTOR_FOREACH (parent, &node->parents)
            VECTOR_PUSH(&queue, *parent);
    }
}

bool ancestry_has(const struct ancestry *ancestry, const struct process_id *process)
{
    const struct ancestry_node *node = find(ancestry, process);

    return node && node->needed;
}
