/* The maps that all BPF objects share, a task's identity, and the scope filter. */
#pragma once

#include "bpf/program.h"

#include "bpf/event.h"

#define ANCESTORS_MAX 32

/* Twice the largest payload, so that a bounded offset plus a bounded length always verifies. */
struct scratch {
    __u64 busy;
    __u8 event[sizeof(struct event) + 2UL * EVENT_PAYLOAD_MAX];
};

/* The daemon sizes `ring` and `scratch`. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");
DEFINE_MAP(scratch, BPF_MAP_TYPE_ARRAY, __u32, struct scratch, 1);
DEFINE_MAP(shared, BPF_MAP_TYPE_ARRAY, __u32, struct shared, 1);
DEFINE_MAP(layouts, BPF_MAP_TYPE_HASH, __u32, struct probe_layout, BUILDS_MAX);
DEFINE_MAP(watches, BPF_MAP_TYPE_HASH, __u32, struct watch, PROCESSES_MAX);
/* Pids that may have a map file, which has to go when the pid is reused. */
DEFINE_MAP(claimed, BPF_MAP_TYPE_HASH, __u32, __u8, 2 * PROCESSES_MAX);
/* The processes given with --pid and their descendants; the cgroups given with --cgroup. */
DEFINE_MAP(members, BPF_MAP_TYPE_HASH, __u32, __u8, PROCESSES_MAX);
DEFINE_MAP(cgroups, BPF_MAP_TYPE_HASH, __u64, __u8, CGROUPS_MAX);

static __always_inline struct shared *shared_get(void)
{
    __u32 zero = 0;

    return bpf_map_lookup_elem(&shared, &zero);
}

/* A thread's id as the daemon sees it, or 0 if it cannot. */
static __always_inline __u32 visible_pid(const struct shared *config, struct task_struct *task)
{
    return pid_in_namespace(task, config->pid_level, config->pid_namespace);
}

/* False if the daemon cannot see the task. */
static __always_inline bool identify(const struct shared *config, struct task_struct *task,
                                     struct process_id *ret)
{
    struct task_struct *leader = task->group_leader;

    ret->pid = visible_pid(config, leader);
    ret->start_time = leader->start_time;
    ret->exec = task->self_exec_id;
    return ret->pid != 0;
}

#define DUMPABLE_MASK 3
#define DUMPABLE_BY_OWNER 1

/* Linux 7 moved the dumpable flag out of the memory's flags, whose type 6.18 had changed. */
enum task_dumpable___7 {
    TASK_DUMPABLE_OFF___7
};

struct task_exec_state___7 {
    enum task_dumpable___7 dumpable;
} __attribute__((preserve_access_index));

struct task_struct___7 {
    struct task_exec_state___7 *exec_state;
} __attribute__((preserve_access_index));

struct mm_struct___any {
    unsigned long flags;
} __attribute__((preserve_access_index));

struct mm_struct___6_18 {
    struct {
        unsigned long bits;
    } flags;
} __attribute__((preserve_access_index));

static __always_inline bool is_dumpable(struct task_struct *task)
{
    const struct task_struct___7 *recent = (void *)task;
    unsigned long flags = 0;

    if (bpf_core_field_exists(recent->exec_state))
        return BPF_CORE_READ(recent, exec_state, dumpable) == DUMPABLE_BY_OWNER;

    const void *mm = BPF_CORE_READ(task, mm);

    if (bpf_core_field_exists(struct mm_struct___any, flags))
        flags = BPF_CORE_READ((const struct mm_struct___any *)mm, flags);
    else
        bpf_probe_read_kernel(&flags, sizeof(flags),
                              mm + bpf_core_field_offset(struct mm_struct___6_18, flags));
    return (flags & DUMPABLE_MASK) == DUMPABLE_BY_OWNER;
}

/*
 * Who may see a process's addresses: as for /proc/PID/maps, its user, unless it has any privilege
 * that this user lacks, or is not dumpable. Then it counts as root's. Capabilities in a user
 * namespace are no such privilege.
 */
static __always_inline __u32 owner_of(struct task_struct *task)
{
    const struct cred *cred = task->real_cred;
    __u32 uid = cred->uid.val, gid = cred->gid.val;
    __u64 capabilities = 0;

    if (uid == 0 || uid != cred->euid.val || uid != cred->suid.val || gid != cred->egid.val ||
        gid != cred->sgid.val)
        return 0;
    bpf_probe_read_kernel(&capabilities, sizeof(capabilities), &cred->cap_permitted);
    return (capabilities && cred->user_ns->level == 0) || !is_dumpable(task) ? 0 : uid;
}

static __always_inline bool in_listed_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

    for (int i = 0; i < ANCESTORS_MAX && cgroup; i++) {
        __u64 id = BPF_CORE_READ(cgroup, kn, id);

        if (bpf_map_lookup_elem(&cgroups, &id))
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

/* The walk finds descendants older than the daemon; younger ones join as they are forked. */
static __always_inline bool descends_from_member(const struct shared *config,
                                                 struct task_struct *task)
{
    for (int i = 0; i < ANCESTORS_MAX; i++) {
        __u32 pid = visible_pid(config, task->group_leader);

        if (!pid)
            return false;
        if (bpf_map_lookup_elem(&members, &pid))
            return true;
        task = task->real_parent;
    }
    return false;
}

/* For a task that the daemon can see. */
static __always_inline bool in_scope(const struct shared *config, struct task_struct *task)
{
    if (!config->by_pid && !config->by_cgroup)
        return true;
    return (config->by_cgroup && in_listed_cgroup(task)) ||
           (config->by_pid && descends_from_member(config, task));
}

static __always_inline struct watch *watch_find(const struct process_id *id)
{
    struct watch *watch = bpf_map_lookup_elem(&watches, &id->pid);

    return watch && watch->process.start_time == id->start_time ? watch : NULL;
}

static __always_inline struct watch *watch_begin(struct shared *config, const struct process_id *id)
{
    struct watch fresh = {.process = *id, .gap_start = ~0ULL};
    __u8 yes = 1;

    /* A first hit on another thread may have won, and may already have counted a drop. */
    if (bpf_map_update_elem(&watches, &id->pid, &fresh, BPF_NOEXIST) && !watch_find(id) &&
        bpf_map_update_elem(&watches, &id->pid, &fresh, BPF_ANY))
        __sync_fetch_and_add(&config->untracked, 1);
    bpf_map_update_elem(&claimed, &id->pid, &yes, BPF_ANY);
    return watch_find(id);
}
