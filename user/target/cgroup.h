/* Control groups, version 2. */
#pragma once

#include "target/pid_list.h"

#define CGROUP_EXPECTED "a cgroup v2 directory, such as /sys/fs/cgroup/system.slice"

/* Takes a directory, or a name as /proc/PID/cgroup has it. Returns the directory, or NULL. */
char *cgroup_find(const char *text);
/* The part of a cgroup's directory that follows the place where cgroups are mounted. */
const char *cgroup_name(const char *directory);
/* Appends the processes of a cgroup and of those below it. */
void cgroup_list_processes(const char *directory, pid_list *pids);
/* The id of the process's container, which the caller frees; or NULL. */
char *cgroup_container_of(pid_t pid);
