/*
 * Code in memory that processes share, as PHP's workers do. One of them compiles it and all run it,
 * so what changes one's table within that memory is applied to the others' tables too.
 */
#pragma once

#include "daemon/processes/process.h"

struct shared_code {
    struct process_observer observer;
    struct process_set *processes;
    bool forwarding;
    /* The runtime's `unseen_since` has been set, so it needs polling. */
    void (*needs_poll)(struct process *process);
};

void shared_code_init(struct shared_code *shared, struct process_set *processes,
                      void (*needs_poll)(struct process *process));
/* Whether the process has code in such memory. */
bool shared_code_is_used(const struct process *process);
/* Whether the two have any such memory in common. */
bool shared_code_joins(const struct process *a, const struct process *b);
