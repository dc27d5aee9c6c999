/*
 * The daemon's BPF programs and maps, and what they tell of processes. They last until the daemon
 * exits. Calls are safe from any thread once kernel_start() has returned.
 */
#pragma once

#include "base/clock.h"
#include "capture/ring.h"
#include "runtimes/runtime.h"

struct kernel;

typedef VECTOR(struct task_info) task_list;
typedef VECTOR(struct mapping_info) mapping_info_list;
typedef VECTOR(struct watch) watch_list;
typedef VECTOR(struct profiled_task) profiled_list;

struct kernel_options {
    pid_list pids;
    VECTOR(uint64_t) cgroups; /* ids */
    runtime_list runtimes;
    uint64_t ring_size;
    bool perf_links; /* even where uprobe_multi works */
};

static inline int task_info_compare(const void *a, const void *b)
{
    return COMPARE(((const struct task_info *)a)->process.pid,
                   ((const struct task_info *)b)->process.pid);
}

/*
 * Carries on with the maps and life-cycle probes in the fd store, if they came from the same
 * programs and options. `salt` stands for the options that are not among these.
 */
int kernel_start(const struct kernel_options *options, uint32_t salt, struct kernel **ret,
                 struct reason *reason);
bool kernel_was_inherited(struct kernel *kernel);

struct ring *kernel_ring(struct kernel *kernel);
int kernel_program_fd(struct kernel *kernel, const struct runtime *runtime);
bool kernel_uses_multi_links(struct kernel *kernel);
/* The counts of what was lost. */
struct shared kernel_counters(struct kernel *kernel);

/* The processes in scope, by pid. */
int kernel_list_tasks(struct kernel *kernel, task_list *ret);
/* -ESRCH if it has gone or is out of scope. */
int kernel_find_task(struct kernel *kernel, pid_t pid, struct task_info *ret);
/* The mappings of a thread's process, by address. This takes its memory lock, so it can block. */
int kernel_list_mappings(struct kernel *kernel, pid_t tid, mapping_info_list *ret);
/*
 * All that a process has used. While it stays the same, the process has not run. 0 if it has gone.
 */
uint64_t kernel_cpu_time(struct kernel *kernel, pid_t pid);

/*
 * A number that stays the same for as long as nobody starts to profile, and is cheap to get. If the
 * kernel refuses the daemon perf events, it is another at each call.
 */
uint64_t kernel_profiler_count(struct kernel *kernel);
/* The processes that are being sampled. This goes through all threads, and lists each. */
int kernel_list_profiled(struct kernel *kernel, profiled_list *ret);

/*
 * Closes a descriptor once the service manager has let go of its copy. A link's probes come out in
 * its last close, so they are out when this returns. It blocks.
 */
void kernel_close_last(struct kernel *kernel, int fd);
/* A note for the next daemon: the ring has given up events from this time on; 0 if it has not. */
void kernel_set_unjournalled(struct kernel *kernel, uint64_t since);
uint64_t kernel_unjournalled(struct kernel *kernel);

/* A build's probes stay silent while it has no layout. */
int kernel_set_layout(struct kernel *kernel, uint32_t id, const struct build *build, bool turn);
void kernel_remove_layout(struct kernel *kernel, uint32_t id);
/* Steps through the ids that have a layout, from 0 and until 0. */
uint32_t kernel_next_layout(struct kernel *kernel, uint32_t id);

/* Has a process's forks, exec and exit reported. -ESRCH if it is too late for that. */
int kernel_watch(struct kernel *kernel, const struct process_id *id);
void kernel_unwatch(struct kernel *kernel, const struct process_id *id);
int kernel_find_watch(struct kernel *kernel, const struct process_id *id, struct watch *ret);
/* Appends the watches of the processes that have lost events. */
void kernel_list_losses(struct kernel *kernel, watch_list *watches);

/* While a pid is claimed, its reuse is reported with a fork event. */
void kernel_claim(struct kernel *kernel, pid_t pid);
void kernel_unclaim(struct kernel *kernel, pid_t pid);

/* As kernel_find_task(), and -ESRCH also if the pid now names another process or program. */
static inline int kernel_find_image(struct kernel *kernel, const struct process_id *id,
                                    struct task_info *ret)
{
    int r = kernel_find_task(kernel, (pid_t)id->pid, ret);

    return r == 0 && !process_id_equal(&ret->process, id) ? -ESRCH : r;
}

static inline pid_t kernel_find_target_thread(const struct target *target)
{
    struct task_info task;

    return kernel_find_image(target->context, &target->id, &task) ?: (pid_t)task.tid ?: -ESRCH;
}

/* A target for a job that is starting to run. Reads of it fail after half a minute. */
static inline struct target kernel_target(struct kernel *kernel, const struct process_id *id)
{
    return (struct target){*id, clock_now() + 30 * SECOND, kernel_find_target_thread, kernel};
}
