#include "target/process_scope.h"

#include "target/cgroup.h"

pid_list process_scope_list(const struct process_scope *scope)
{
    pid_list pids = {};

    VECTOR_FOREACH (pid, &scope->pids)
        VECTOR_PUSH(&pids, *pid);
    if (pids.count)
        pid_list_add_descendants(&pids);
    else if (scope->cgroup)
        cgroup_list_processes(scope->cgroup, &pids);
    else
        pid_list_processes(&pids);
    return pids;
}
