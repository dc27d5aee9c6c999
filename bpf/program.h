/* What each BPF object begins with: its headers, its licence, and the ids of tasks. */
#pragma once

#include "vmlinux.h"
#ifndef VMLINUX_IS_WHOLE
#include <linux/bpf.h>
#include <stdbool.h>
#endif

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define DEFINE_MAP(name, map_type, key_type, value_type, entries) \
    struct {                                                      \
        __uint(type, map_type);                                   \
        __uint(max_entries, entries);                             \
        __type(key, key_type);                                    \
        __type(value, value_type);                                \
    } name SEC(".maps")

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline struct upid *pid_at_level(struct pid *pid, __u32 level)
{
    /* Linux 6.1 loses the bounds of a product, and adds only what is bounded to a pointer. */
    return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
           (__u16)(level * bpf_core_type_size(struct upid));
}

/* The current task's namespace. User space has no other way to learn how deep that is. */
static __always_inline __u64 current_pid_namespace(__u32 *ret_level)
{
    struct pid *pid = bpf_get_current_task_btf()->thread_pid;
    struct upid *upid = pid_at_level(pid, pid->level);

    *ret_level = pid->level;
    return (__u64)BPF_CORE_READ(upid, ns);
}

/*
 * 0 if the namespace cannot see the thread. bpf_get_ns_current_pid_tgid() would not do: it fails
 * for nested namespaces.
 */
static __always_inline __u32 pid_in_namespace(struct task_struct *task, __u32 level,
                                              __u64 namespace)
{
    struct pid *pid = task->thread_pid;
    struct upid *upid = pid_at_level(pid, level);

    if (level == 0)
        return task->pid;
    if (pid->level < level || (__u64)BPF_CORE_READ(upid, ns) != namespace)
        return 0;
    return BPF_CORE_READ(upid, nr);
}
