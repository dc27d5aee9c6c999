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
    /* The runtime's `unseen_since` has been set, because of what happened at `since`. */
    void (*needs_poll)(struct process *process, uint64_t since);
};

void shared_code_init(struct shared_code *shared, struct process_set *processes,
                      void (*needs_poll)(struct process *process, uint64_t since));
/*
 * Takes on the mapping that the runtime's instance has found. Returns true if that brought it the
 * names of a process that has the same one; a rundown then has to confirm them.
 */
bool shared_code_join(struct process *process, struct loaded_runtime *runtime);
/* For a process that will get no more records: what the others cannot vouch for, nor can it. */
void shared_code_take_doubts(struct process *ended);
/* Whether the process has code in such memory. */
bool shared_code_is_used(const struct process *process);
/* Whether the two have any such memory in common. */
bool shared_code_is_common(const struct process *a, const struct process *b);
