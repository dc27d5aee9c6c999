/* What the processes and threads of a profile are called, and in which containers they are. */
#pragma once

#include "profile/sample.h"

#define CONTAINER_SHOWN 12 /* digits of its id, as the engines show it */

/* Zero is empty. */
struct task_table {
    struct named_task *tasks;
    uint32_t serials;
};

void task_table_free(struct task_table *table);
/*
 * A thread that has no name yet takes its process's. The result lasts until the table is trimmed.
 */
const struct task *task_table_get(struct task_table *table, uint32_t pid, uint32_t tid);
void task_table_fork(struct task_table *table, uint32_t tid, uint32_t parent_pid,
                     uint32_t parent_tid);
void task_table_set_name(struct task_table *table, uint32_t tid, const char *name, size_t length);
/* It stands until the kernel gives the thread another name. */
void task_table_set_whole_name(struct task_table *table, uint32_t tid, const char *name);
void task_table_set_container(struct task_table *table, uint32_t pid, const char *id);
/* For a live profile: lets go of the tasks that have ended. */
void task_table_trim(struct task_table *table);
