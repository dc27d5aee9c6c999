/* Processes as the kernel sees them: fork, exec and exit, and iterators over tasks and mappings. */
#include "bpf/scope.h"

#define VM_READ 0x1
#define VM_EXEC 0x04
#define VM_MAYSHARE 0x80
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

static __always_inline void announce(struct shared *config, enum event_type type,
                                     struct task_struct *task, const struct process_id *id,
                                     const struct process_id *parent)
{
    __u32 size = type == EVENT_FORK ? sizeof(*parent) : 0;
    struct event *event = bpf_ringbuf_reserve(&ring, sizeof(*event) + size, 0);

    if (!event) {
        __sync_fetch_and_add(&config->untracked, 1);
        return;
    }
    *event = (struct event){
        .process = *id,
        .time = bpf_ktime_get_ns(),
        .uid = owner_of(task),
        .type = type,
        .size = size,
    };
    if (type == EVENT_FORK)
        *(struct process_id *)event->payload = *parent;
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
    if (child->mm != parent->mm && watch_find(&parent_id) && watch_begin(config, &id))
        announce(config, EVENT_FORK, child, &id, &parent_id);
    else if (bpf_map_lookup_elem(&claimed, &id.pid))
        announce(config, EVENT_FORK, child, &id, &nobody);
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
    /* The daemon has yet to read what an exiting process dropped, and deletes the watch then. */
    if (type == EVENT_EXEC || !watch->dropped)
        bpf_map_delete_elem(&watches, &id.pid);
    announce(config, type, task, &id, NULL);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
    end_image(EVENT_EXEC, (void *)arguments[0]);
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

/* Run by the daemon on itself: user space has no way to learn how deep its pid namespace is. */
SEC("raw_tp")
int learn_namespace(void *context)
{
    struct pid *pid = bpf_get_current_task_btf()->thread_pid;
    struct shared *config = shared_get();

    if (!config)
        return 1;

    struct upid *upid = pid_at_level(pid, pid->level);

    config->pid_level = pid->level;
    config->pid_namespace = (__u64)BPF_CORE_READ(upid, ns);
    return 0;
}

SEC("iter/task")
int list_tasks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct shared *config = shared_get();
    struct task_info info = {};
    __u8 yes = 1;

    if (!config || !task || task->pid != task->tgid || task->signal->live.counter == 0 ||
        !identify(config, task, &info.process))
        return 0;
    if (!watch_find(&info.process) && !in_scope(config, task))
        return 0;
    if (config->by_pid && descends_from_member(config, task))
        bpf_map_update_elem(&members, &info.process.pid, &yes, BPF_ANY);
    info.uid = owner_of(task);
    info.executable_pages = BPF_CORE_READ(task, mm, exec_vm);
    BPF_CORE_READ_STR_INTO(&info.comm, task, comm);
    bpf_seq_write(context->meta->seq, &info, sizeof(info));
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

    /* Only code, and the inaccessible page that the daemon maps to learn an inode. */
    if (!inode || flags & VM_MAYSHARE || (flags & VM_READ && !(flags & VM_EXEC)))
        return 0;

    struct mapping_info info = {
        .inode.number = BPF_CORE_READ(inode, i_ino),
        .inode.device = BPF_CORE_READ(inode, i_sb, s_dev),
        .inode.generation = BPF_CORE_READ(inode, i_generation),
        .change_time = change_time(inode),
        .start = vma->vm_start,
        .end = vma->vm_end,
        .offset = vma->vm_pgoff, /* in pages; the daemon knows their size */
        .executable = (flags & VM_EXEC) != 0,
    };

    bpf_seq_write(context->meta->seq, &info, sizeof(info));
    return 0;
}
