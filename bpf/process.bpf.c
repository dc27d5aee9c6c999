/*
 * Processes as the kernel sees them: fork, exec, exit and debuggers, and iterators over tasks,
 * profilers and mappings.
 */
#include "bpf/profilers.h"

#define VM_EXEC 0x04
#define VM_MAYSHARE 0x80
#define PF_FORKNOEXEC 0x40
#define PT_SEIZED 0x10000
#define TASK_IS_TRACED 0x8
#define SIGSTOP 19
#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL
#define NSEC_PER_SEC 1000000000ULL

/* The inode's change time was renamed in Linux 6.6, and split in 6.11. */
struct timespec64___any {
    __s64 tv_sec;
    long tv_nsec;
} __attribute__((preserve_access_index));

struct inode___6_1 {
    struct timespec64___any i_ctime;
} __attribute__((preserve_access_index));

struct inode___6_6 {
    struct timespec64___any __i_ctime; /* NOLINT: the name is the kernel's */
} __attribute__((preserve_access_index));

struct inode___6_11 {
    __s64 i_ctime_sec;
    __u32 i_ctime_nsec;
} __attribute__((preserve_access_index));

/* A file's count of references got a type of its own in Linux 6.13, which holds one less. */
struct file___6_1 {
    struct {
        __s64 counter;
    } f_count;
} __attribute__((preserve_access_index));

struct file___6_13 {
    struct {
        struct {
            __s64 counter;
        } refcnt;
    } f_ref;
} __attribute__((preserve_access_index));

/* When events began to leave the ring that the journal does not have; 0 if it has them all. */
DEFINE_MAP(unjournalled, BPF_MAP_TYPE_ARRAY, __u32, __u64, 1);

static __always_inline void announce(struct shared *config, enum event_type type,
                                     struct task_struct *task, const struct process_id *id,
                                     __u32 dropped, const void *payload, __u32 size)
{
    struct event *event = bpf_ringbuf_reserve(&ring, sizeof(*event) + size, 0);

    if (!event) {
        __sync_fetch_and_add(&config->untracked, 1);
        return;
    }
    *event = (struct event){
        .process = *id,
        .time = bpf_ktime_get_ns(),
        .uid = owner_of(task),
        .dropped = dropped,
        .type = type,
        .size = size,
    };
    if (size)
        bpf_probe_read_kernel(event->payload, size, payload);
    bpf_ringbuf_submit(event, 0);
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    struct process_id id, parent_id, nobody = {};
    struct shared *config = shared_get();
    __u8 yes = 1;

    if (!config || child->pid != child->tgid || !identify(config, child, &id))
        return 0;
    identify(config, parent, &parent_id);
    if (config->by_pid && bpf_map_lookup_elem(&members, &parent_id.pid))
        bpf_map_update_elem(&members, &id.pid, &yes, BPF_ANY);

    /* A child that shares the address space (vfork, posix_spawn) is about to exec. */
    struct watch *watch = child->mm != parent->mm ? watch_find(&parent_id) : NULL;

    if (watch && watch_begin(config, &id))
        announce(config, EVENT_FORK, child, &id, watch->dropped, &parent_id, sizeof(parent_id));
    else if (bpf_map_lookup_elem(&claimed, &id.pid))
        announce(config, EVENT_FORK, child, &id, 0, &nobody, sizeof(nobody));
    return 0;
}

static __always_inline void end_image(enum event_type type, struct task_struct *task)
{
    struct shared *config = shared_get();
    struct process_id id;

    if (!config || !identify(config, task, &id))
        return;
    if (type == EVENT_EXIT && config->by_pid)
        bpf_map_delete_elem(&members, &id.pid);

    struct watch *watch = watch_find(&id);

    if (!watch)
        return;
    announce(config, type, task, &id, 0, watch, sizeof(*watch));
    bpf_map_delete_elem(&watches, &id.pid);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct shared *config = is_bpftrace(task) ? shared_get() : NULL;

    if (config)
        __sync_fetch_and_add(&config->tracers_started, 1);
    end_image(EVENT_EXEC, task);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];

    if (task->signal->live.counter == 0)
        end_image(EVENT_EXIT, task);
    return 0;
}

static __always_inline bool is_debugged(struct task_struct *task)
{
    return task->ptrace && !(task->ptrace & PT_SEIZED);
}

/* PTRACE_ATTACH has no tracepoint, but it sends SIGSTOP to its new tracee. */
SEC("tp_btf/signal_generate")
int on_signal(__u64 *arguments)
{
    if ((int)arguments[0] != SIGSTOP)
        return 0;

    struct task_struct *task = (void *)arguments[2];
    struct shared *config = shared_get();
    struct process_id id;

    if (config && task->pid == task->tgid && is_debugged(task) && identify(config, task, &id) &&
        watch_find(&id))
        announce(config, EVENT_DEBUGGER, task, &id, 0, NULL, 0);
    return 0;
}

/* Run by the daemon on one of its own descriptors. Returns how many hold that open file. */
SEC("raw_tp")
int count_references(__u64 *arguments)
{
    struct file **files = BPF_CORE_READ(bpf_get_current_task_btf(), files, fdt, fd);
    const void *file = NULL;

    bpf_probe_read_kernel(&file, sizeof(file), files + (__u32)arguments[0]);
    if (bpf_core_field_exists(struct file___6_13, f_ref))
        return (int)BPF_CORE_READ((const struct file___6_13 *)file, f_ref.refcnt.counter) + 1;
    return (int)BPF_CORE_READ((const struct file___6_1 *)file, f_count.counter);
}

/* Run by the daemon on itself. */
SEC("raw_tp")
int learn_namespace(void *context)
{
    struct shared *config = shared_get();

    if (!config)
        return 1;
    config->pid_namespace = current_pid_namespace(&config->pid_level);
    return 0;
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct shared *config = shared_get();
    struct task_info info = {};
    __u8 yes = 1;

    if (!config || !task || task->signal->live.counter == 0)
        return 0;
    /* Other threads speak for a process only once its first has exited. */
    if (task->pid != task->tgid &&
        (BPF_CORE_READ(task, group_leader, mm) || !BPF_CORE_READ(task, mm)))
        return 0;
    if (!identify(config, task, &info.process))
        return 0;
    if (!watch_find(&info.process) && !in_scope(config, task))
        return 0;
    if (config->by_pid && descends_from_member(config, task))
        bpf_map_update_elem(&members, &info.process.pid, &yes, BPF_ANY);
    info.uid = owner_of(task);
    info.executable_pages = BPF_CORE_READ(task, mm, exec_vm);
    info.tid = BPF_CORE_READ(task, mm) ? visible_pid(config, task) : 0;
    info.flags = (task->group_leader->flags & PF_FORKNOEXEC ? TASK_FORKED : 0) |
                 (is_debugged(task) ? TASK_DEBUGGED : 0) |
                 (task->__state & TASK_IS_TRACED ? TASK_HALTED : 0);
    BPF_CORE_READ_STR_INTO(&info.comm, task, group_leader, comm);
    bpf_seq_write(context->meta->seq, &info, sizeof(info));
    return 0;
}

SEC("iter/task")
int list_profiled(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct shared *config = shared_get();
    struct profiled_task profiled = {};

    if (!config || !task || task->signal->live.counter == 0)
        return 0;
    if (!samples_all(task)) {
        profiled.pid = is_sampled(task) ? visible_pid(config, task->group_leader) : 0;
        if (!profiled.pid)
            return 0;
    }
    bpf_seq_write(context->meta->seq, &profiled, sizeof(profiled));
    return 0;
}

static __always_inline __u64 change_time(const void *inode)
{
    const struct inode___6_11 *split = inode;
    const struct inode___6_6 *renamed = inode;
    const struct inode___6_1 *plain = inode;

    if (bpf_core_field_exists(split->i_ctime_sec))
        return BPF_CORE_READ(split, i_ctime_sec) * NSEC_PER_SEC +
               (BPF_CORE_READ(split, i_ctime_nsec) & 0x3fffffff); /* the top bits are flags */
    if (bpf_core_field_exists(renamed->__i_ctime))
        return BPF_CORE_READ(renamed, __i_ctime.tv_sec) * NSEC_PER_SEC +
               BPF_CORE_READ(renamed, __i_ctime.tv_nsec);
    return BPF_CORE_READ(plain, i_ctime.tv_sec) * NSEC_PER_SEC +
           BPF_CORE_READ(plain, i_ctime.tv_nsec);
}

SEC("iter/task_vma")
int list_mappings(struct bpf_iter__task_vma *context)
{
    struct vm_area_struct *vma = context->vma;

    if (!vma)
        return 0;

    struct inode *inode = BPF_CORE_READ(vma, vm_file, f_inode);
    __u64 flags = BPF_CORE_READ(vma, vm_flags);
    bool of_file = inode && !(flags & VM_MAYSHARE);

    if (!of_file && !(flags & VM_EXEC))
        return 0;

    struct mapping_info info = {
        .inode.number = BPF_CORE_READ(inode, i_ino),
        .inode.device = BPF_CORE_READ(inode, i_sb, s_dev),
        .inode.generation = BPF_CORE_READ(inode, i_generation),
        .inode.instance = (__u64)inode * HASH_MULTIPLIER >> 32, /* its address stays a secret */
        .change_time = change_time(inode),
        .start = vma->vm_start,
        .end = vma->vm_end,
        .offset = vma->vm_pgoff, /* in pages; the daemon knows their size */
        .executable = of_file && flags & VM_EXEC,
        .nameless_code = flags & VM_EXEC && !BPF_CORE_READ(inode, i_nlink),
    };

    bpf_seq_write(context->meta->seq, &info, sizeof(info));
    return 0;
}
