/*
 * Runs at each sample of jitsym's own perf events. It copies as much of the stack as is in use, and
 * follows the pointers that interpreters keep to their heaps, which would be stale a moment later.
 */
#include "bpf/runtimes/cpython/heap_frames.h"
#include "bpf/runtimes/hotspot/heap_frames.h"
#include "bpf/runtimes/mono/heap_frames.h"
#include "bpf/runtimes/v8/heap_frames.h"

#define FOREIGN_STACK_MAX (64ULL << 10) /* of one whose end is not known, such as a coroutine's */
#define STACK_SIZE_MAX (1ULL << 30)
#define PF_KTHREAD 0x00200000

struct mm_struct___stack {
    unsigned long start_stack;
} __attribute__((preserve_access_index));

DEFINE_MAP(walks, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct sample_walk, 1);
DEFINE_MAP(guides, BPF_MAP_TYPE_HASH, __u32, struct heap_guide, GUIDES_MAX);

__u32 stack_max; /* set by jitsym */
__u64 lost;      /* samples for whose copies the ring had no room */
__u32 pid_level;
__u64 pid_namespace;

SEC("raw_tp")
int learn_namespace(void *context)
{
    pid_namespace = current_pid_namespace(&pid_level);
    return 0;
}

/* The C library puts a thread's control block above its stack, except for the first thread. */
static __always_inline __u64 stack_in_use(struct task_struct *task, struct sample_walk *walk)
{
    struct mm_struct___stack *memory = (void *)task->mm;
    __u64 to_start = BPF_CORE_READ(memory, start_stack) - walk->at;
    __u64 to_block = walk->thread_pointer - walk->at;
    __u64 size = to_start < to_block ? to_start : to_block;

    walk->knows_end = size < STACK_SIZE_MAX;
    size = walk->knows_end ? size + sizeof(__u64) : FOREIGN_STACK_MAX;
    return size < stack_max ? size : stack_max;
}

static long copy_stack_part(__u32 turn, struct walk_context *context)
{
    struct sample_walk *walk = context->walk;
    __u64 size = COPY_SIZE - walk->at % COPY_SIZE;

    PIN(size);

    bool readable = size <= COPY_SIZE && !peek(NULL, walk->at, walk->stack.words, size);

    walk->stack.kind = turn ? COPY_STACK : COPY_FIRST;
    walk->stack.address = walk->at;
    walk->stack.size = readable ? size : 0;
    walk->at += size;
    send_copy(context, &walk->stack);
    v8_find_heap_frames(context);
    mono_find_heap_frames(context);
    /* A large frame may have a page that was never touched. */
    return (!readable && !walk->knows_end) || walk->failed || walk->at >= walk->end;
}

/* Returns whether the sample is to be kept. */
SEC("perf_event")
int copy_for_sample(void *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 zero = 0, pid = pid_in_namespace(task->group_leader, pid_level, pid_namespace);
    struct sample_walk *walk = bpf_map_lookup_elem(&walks, &zero);
    const struct heap_guide *guide = bpf_map_lookup_elem(&guides, &pid);
    struct walk_context context = {event, walk};

    if (!walk || !pid || task->flags & PF_KTHREAD ||
        bpf_probe_read_kernel(&walk->registers, sizeof(walk->registers),
                              (void *)bpf_task_pt_regs(task)))
        return true;
    if (guide)
        walk->guide = *guide;
    else
        walk->guide = (struct heap_guide){};
    walk->thread_pointer = task_thread_pointer(task);
    walk->at = register_sp(&walk->registers) & ~(sizeof(__u64) - 1);
    walk->end = walk->at + stack_in_use(task, walk);
    walk->frames_left = HEAP_FRAMES_MAX;
    walk->frames.kind = COPY_FRAMES;
    walk->frozen.kind = COPY_FROZEN;
    walk->failed = walk->frames.size = walk->frozen.size = 0;
    bpf_loop(COPIED_STACK_MAX / COPY_SIZE + 1, copy_stack_part, &context, 0);
    if (walk->frozen.size)
        send_copy(&context, &walk->frozen);
    /* A sample has room for the frozen frames of one runtime. */
    if (!walk->guide.mono.body_size)
        hotspot_find_heap_frames(&context);
    cpython_find_heap_frames(&context);
    if (walk->frames.size)
        send_copy(&context, &walk->frames);
    if (walk->failed)
        __sync_fetch_and_add(&lost, 1);
    return !walk->failed;
}
