/* Lists of processes and threads, from /proc or as typed. Each function appends. */
#pragma once

#include "base/log.h"

#define PID_LIMIT (4 * MIB) /* the kernel's */

typedef VECTOR(pid_t) pid_list;

/* From ids that commas or white space separate, as pgrep and pidof print them. */
int pid_list_parse(const char *text, pid_list *pids, struct reason *reason);
/* The same, for processes that must be running: -ESRCH for one that is not. */
int pid_list_parse_running(const char *text, pid_list *pids, struct reason *reason);
/* From a file of ids that white space separates. */
void pid_list_read(const char *path, pid_list *pids);
void pid_list_processes(pid_list *pids);
void pid_list_threads(pid_t pid, pid_list *threads);
/* Adds the descendants of those in the list, and leaves each process in it once. */
void pid_list_add_descendants(pid_list *pids);
