/* Which processes are to be profiled. */
#pragma once

#include "target/pid_list.h"

/* Zero is the whole machine. */
struct process_scope {
    pid_list pids;      /* with their descendants */
    const char *cgroup; /* if there are no pids: its directory, or NULL */
};

/* Those that it has now. The caller frees the list. */
pid_list process_scope_list(const struct process_scope *scope);
