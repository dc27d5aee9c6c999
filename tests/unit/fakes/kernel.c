/* Stands in for capture/kernel.c and the BPF programs. The ring has the kernel's real layout. */
#include <linux/bpf.h>

#include "capture/mapping_events.h"
#include "tests/unit/fakes/machine.h"
#include "tests/unit/unit.h"

#define RING_SIZE (64 * KIB)
#define LAYOUTS 256

static struct kernel {
    bool loaded, inherited;
    struct ring ring;
    uint64_t consumer, producer, unjournalled;
    _Alignas(8) char data[2 * RING_SIZE]; /* twice, so that no event wraps */
    struct shared counters;
    struct watch watches[PIDS];
    bool claimed[PIDS];
    struct {
        bool present, turn;
    } layouts[LAYOUTS];
    bool has_mapped[PIDS], listening;
} state;

void fake_kernel_reset(void)
{
    state = (struct kernel){};
}

struct kernel *machine_start_kernel(void)
{
    state.inherited = state.loaded;
    state.loaded = true;
    state.ring = (struct ring){RING_FD,    &state.consumer, &state.producer,
                               state.data, RING_SIZE,       state.consumer};
    return &state;
}

bool machine_is_readable(int fd)
{
    return fd == RING_FD ? state.consumer < state.producer
                         : fd == MAPPINGS_FD && memchr(state.has_mapped, true, PIDS);
}

static bool send_event(struct event *event, const void *payload)
{
    AUTO_BUFFER struct buffer bytes = {};
    uint64_t header = sizeof(*event) + event->size;

    if (state.producer - state.consumer + BPF_RINGBUF_HDR_SZ + header > RING_SIZE)
        return false;
    event->time = clock_now();
    event->uid = getuid();
    BUFFER_ADD(&bytes, header);
    BUFFER_ADD(&bytes, *event);
    buffer_add(&bytes, payload, event->size);
    for (size_t i = 0; i < bytes.size; i++, state.producer++)
        state.data[state.producer % RING_SIZE] =
            state.data[state.producer % RING_SIZE + RING_SIZE] = bytes.data[i];
    return true;
}

static struct watch *find_watch(const struct process_id *id)
{
    struct watch *watch = id->pid >= FIRST_PID ? &state.watches[id->pid - FIRST_PID] : NULL;

    return watch && watch->process.start_time == id->start_time ? watch : NULL;
}

static struct watch *begin_watch(const struct process_id *id)
{
    state.claimed[id->pid - FIRST_PID] = true;
    state.watches[id->pid - FIRST_PID] = (struct watch){*id, .gap_start = UINT64_MAX};
    return &state.watches[id->pid - FIRST_PID];
}

void fake_kernel_on_code(const struct fake_process *process, uint32_t build_id, bool turn,
                         const struct record *change)
{
    struct watch *watch = find_watch(&process->id) ?: begin_watch(&process->id);
    struct event event = {process->id, .build = build_id, .dropped = watch->dropped,
                          .type = EVENT_CODE, .size = sizeof(*change)};

    if (!state.layouts[build_id].present || state.layouts[build_id].turn != turn)
        return;
    if (!machine.ring_is_full && send_event(&event, change)) {
        watch->dropping = false;
        return;
    }
    watch->drop_time = clock_now();
    watch->gap_time = watch->dropping ? watch->gap_time : watch->drop_time;
    watch->dropping = true;
    watch->gap_start = MIN(watch->gap_start, MIN(change->start, change->from ?: UINT64_MAX));
    watch->gap_end = MAX(watch->gap_end, MAX(change->start, change->from) + SLOT_SIZE);
    watch->dropped++;
    state.counters.dropped++;
}

static void announce(struct event *event, const void *payload, size_t size)
{
    event->size = size;
    state.counters.untracked += !send_event(event, payload);
}

void fake_kernel_on_fork(const struct fake_process *parent, const struct fake_process *child)
{
    const struct watch *watch = find_watch(&parent->id);

    if (watch && begin_watch(&child->id))
        announce(&(struct event){child->id, .dropped = watch->dropped, .type = EVENT_FORK},
                 &parent->id, sizeof(parent->id));
    else if (state.claimed[child->id.pid - FIRST_PID])
        announce(&(struct event){child->id, .type = EVENT_FORK}, &(struct process_id){},
                 sizeof(parent->id));
}

void fake_kernel_on_end(const struct process_id *id, enum event_type type)
{
    struct watch *watch = find_watch(id);

    if (!watch)
        return;
    announce(&(struct event){*id, .type = type}, watch, sizeof(*watch));
    *watch = (struct watch){};
}

void fake_kernel_on_mapping(const struct fake_process *process)
{
    state.has_mapped[process->id.pid - FIRST_PID] = state.listening;
}

/* NOLINTBEGIN: the linker chooses these names */
typeof(mapping_events_open) __wrap_mapping_events_open;
typeof(mapping_events_read) __wrap_mapping_events_read;

int __wrap_mapping_events_open(struct mapping_events *events)
{
    events->fd = MAPPINGS_FD;
    state.listening = true;
    return 0;
}

int __wrap_mapping_events_read(struct mapping_events *events, mapping_events_callback *callback,
                               void *context)
{
    int count = 0;

    for (int i = 0; i < PIDS; i++) {
        if (state.has_mapped[i])
            callback(FIRST_PID + i, &runtime_mapping.inode, context);
        count += state.has_mapped[i];
        state.has_mapped[i] = false;
    }
    return count;
}
/* NOLINTEND */

bool kernel_was_inherited(struct kernel *kernel)
{
    return kernel->inherited;
}

struct ring *kernel_ring(struct kernel *kernel)
{
    return &kernel->ring;
}

int kernel_program_fd(struct kernel *kernel, const struct runtime *runtime)
{
    return -1;
}

bool kernel_uses_multi_links(struct kernel *kernel)
{
    return true;
}

struct shared kernel_counters(struct kernel *kernel)
{
    return kernel->counters;
}

int kernel_find_task(struct kernel *kernel, pid_t pid, struct task_info *ret)
{
    const struct fake_process *process = machine_find(pid);

    if (!process)
        return -ESRCH;
    *ret = (struct task_info){process->id, 1 + process->has_runtime,         getuid(), pid,
                              "model",     process->forked ? TASK_FORKED : 0};
    return 0;
}

int kernel_list_tasks(struct kernel *kernel, task_list *ret)
{
    struct task_info task;

    for (pid_t pid = FIRST_PID; pid < FIRST_PID + PIDS; pid++)
        if (kernel_find_task(kernel, pid, &task) == 0)
            VECTOR_PUSH(ret, task);
    return 0;
}

uint64_t kernel_cpu_time(struct kernel *kernel, pid_t pid)
{
    const struct fake_process *process = machine_find(pid);

    return process ? 1 + process->cpu_time : 0;
}

uint64_t kernel_profiler_count(struct kernel *kernel)
{
    return machine.profilers_started;
}

int kernel_list_profiled(struct kernel *kernel, profiled_list *ret)
{
    if (machine.all_are_profiled)
        VECTOR_PUSH(ret, (struct profiled_task){});
    VECTOR_FOREACH (process, &machine.processes)
        if ((*process)->profiled && !(*process)->ended)
            VECTOR_PUSH(ret, (struct profiled_task){(*process)->id.pid});
    return 0;
}

void kernel_close_last(struct kernel *kernel, int fd)
{
    close(fd);
}

void kernel_set_unjournalled(struct kernel *kernel, uint64_t since)
{
    kernel->unjournalled = since;
}

uint64_t kernel_unjournalled(struct kernel *kernel)
{
    return kernel->unjournalled;
}

int kernel_list_mappings(struct kernel *kernel, pid_t pid, mapping_info_list *ret)
{
    const struct fake_process *process = machine_find(pid);

    if (process && process->has_runtime)
        VECTOR_PUSH(ret, runtime_mapping);
    return process ? 0 : -ESRCH;
}

int kernel_set_layout(struct kernel *kernel, uint32_t id, const struct build *build, bool turn)
{
    assert_in_range(id, 1, LAYOUTS - 1);
    kernel->layouts[id].present = true;
    kernel->layouts[id].turn = turn;
    return 0;
}

void kernel_remove_layout(struct kernel *kernel, uint32_t id)
{
    kernel->layouts[id].present = false;
}

uint32_t kernel_next_layout(struct kernel *kernel, uint32_t id)
{
    while (++id < LAYOUTS)
        if (kernel->layouts[id].present)
            return id;
    return 0;
}

int kernel_find_watch(struct kernel *kernel, const struct process_id *id, struct watch *ret)
{
    *ret = kernel->watches[id->pid - FIRST_PID];
    return process_id_equal(&ret->process, id) ? 0 : -ESRCH;
}

int kernel_watch(struct kernel *kernel, const struct process_id *id)
{
    struct watch *watch = &kernel->watches[id->pid - FIRST_PID];

    if (kernel_find_image(kernel, id, &(struct task_info){}) < 0)
        return -ESRCH;
    if (!watch->process.pid)
        *watch = (struct watch){*id, .gap_start = UINT64_MAX};
    return 0;
}

void kernel_unwatch(struct kernel *kernel, const struct process_id *id)
{
    struct watch watch;

    if (kernel_find_watch(kernel, id, &watch) == 0)
        kernel->watches[id->pid - FIRST_PID] = (struct watch){};
}

void kernel_list_losses(struct kernel *kernel, watch_list *watches)
{
    for (int i = 0; i < PIDS; i++)
        if (kernel->watches[i].dropped)
            VECTOR_PUSH(watches, kernel->watches[i]);
}

void kernel_claim(struct kernel *kernel, pid_t pid)
{
    kernel->claimed[pid - FIRST_PID] = true;
}

void kernel_unclaim(struct kernel *kernel, pid_t pid)
{
    kernel->claimed[pid - FIRST_PID] = false;
}
