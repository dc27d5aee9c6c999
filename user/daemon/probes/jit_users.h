/*
 * The processes that have made code for themselves, whatever their runtime. Those that get no
 * names are for `status` to list, so that nobody is left guessing.
 */
#pragma once

#include <uthash.h>

#include "daemon/services.h"

struct jit_user {
    struct task_info task;
    bool has_code;      /* false also until its mappings have been read */
    const char *advice; /* see unserved_jits.h; or NULL */

    struct jit_users *users;
    struct job job;
    bool busy;
    bool found_code;
    const char *found_advice;
    UT_hash_handle hh;
};

/* Set the first member. */
struct jit_users {
    const struct services *services;
    struct jit_user *by_pid;
};

/* The process has executable memory that is of no file. Looks at it, unless that has been done. */
void jit_users_suspect(struct jit_users *users, pid_t pid, uint64_t since);
/* Forgets those that have gone, and those that had no code, which may then be suspected again. */
void jit_users_prune(struct jit_users *users, const task_list *running);
