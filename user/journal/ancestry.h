/*
 * A first pass over the journal. A process's table can begin as another's, by a fork or a shared
 * snapshot, so reading one process needs the records of its ancestors too, and of no others.
 */
#pragma once

#include "journal/entries.h"

struct ancestry {
    struct entry_visitor visitor; /* give it the segments that are to be read */
    struct ancestry_node *nodes;
};

struct ancestry ancestry_new(void);
void ancestry_free(struct ancestry *ancestry);
/* After the last segment: finds the ancestors of the processes whose pids are wanted. */
void ancestry_resolve(struct ancestry *ancestry, bool (*wants)(pid_t pid, const void *context),
                      const void *context);
bool ancestry_has(const struct ancestry *ancestry, const struct process_id *process);
