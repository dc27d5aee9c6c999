#include "daemon/probes/jit_users.h"

#include "runtimes/unserved_jits.h"

static void run_look(struct job *job)
{
    struct jit_user *user = CONTAINER_OF(job, struct jit_user, job);
    CLEANUP(target_close)
    struct target target = kernel_target(user->users->services->kernel, &user->task.process);
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    target_mappings(&target, &mappings);
    user->found_code = mapping_list_has_made_code(&mappings);
    user->found_advice = unserved_jit_advice_among(&mappings);
}

static void finish_look(struct job *job)
{
    struct jit_user *user = CONTAINER_OF(job, struct jit_user, job);

    user->busy = false;
    user->has_code = user->found_code;
    user->advice = user->found_advice;
}

void jit_users_suspect(struct jit_users *users, pid_t pid, uint64_t since)
{
    struct jit_user *user;
    struct task_info task;

    HASH_FIND(hh, users->by_pid, &pid, sizeof(pid), user);
    if (user || kernel_find_task(users->services->kernel, pid, &task) < 0)
        return;
    user = NEW(struct jit_user);
    *user = (struct jit_user){
        task,
        .users = users,
        .job = {run_look, finish_look, LANE_CHECK, {since, "listing its mappings", pid, task.uid}},
        .busy = true,
    };
    HASH_ADD(hh, users->by_pid, task.process.pid, sizeof(pid), user);
    pool_submit(users->services->pool, &user->job);
}

static void forget(struct jit_users *users, struct jit_user *user)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a table that has it is not empty */
    HASH_DEL(users->by_pid, user);
    free(user);
}

void jit_users_prune(struct jit_users *users, const task_list *running)
{
    struct jit_user *user, *next;

    HASH_ITER (hh, users->by_pid, user, next) {
        const struct task_info *task = VECTOR_SEARCH(running, &user->task, task_info_compare);

        if (user->busy ||
            (user->has_code && task && process_id_equal(&task->process, &user->task.process)))
            continue;
        forget(users, user);
    }
}
