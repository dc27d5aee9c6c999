/* The options by which `record` and `top` are told what to sample. Each exits on a mistake. */
#pragma once

#include "sampler/events.h"

/* -p: adds running processes, whose ids commas or spaces separate. */
void scope_option_pids(struct process_scope *scope, const char *text);
/* --cgroup */
void scope_option_cgroup(struct process_scope *scope, const char *text);
/* The size of each CPU's ring of samples: `most`, or what this user may lock in memory. */
size_t scope_ring_size(size_t most);
