#include "tests/unit/fakes/machine.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "capture/inspect.h"
#include "capture/startup.h"
#include "capture/uprobe.h"
#include "tests/unit/unit.h"

struct machine machine;
const struct mapping_info runtime_mapping = {{1}, 1, 0x400000, 0x500000, .executable = true};

static void load(struct instance *instance, uint64_t start, unsigned function, struct sink *sink)
{
    /* The names of real runtimes, by which a restarted daemon learns whether there is a rundown. */
    static const struct code_class listed = {"v8", ""}, forgotten = {"itt", ""};
    AUTO_FREE char *name = xprintf("f%u", function);

    sink_load_named(sink, start, SLOT_SIZE,
                    instance->build->runtime->rundown ? &listed : &forgotten, name);
}

/* An event is a record, whose `time` is the number of a loaded function. */
static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct record *change = (const void *)event->payload;

    if (change->op == RECORD_LOAD)
        load(instance, change->start, change->time, sink);
    else if (change->op == RECORD_MOVE)
        sink_move(sink, change->from, change->start, SLOT_SIZE);
    else
        sink_unload(sink, change->start, SLOT_SIZE);
}

static int rundown(struct instance *instance, struct sink *sink)
{
    const struct fake_process *process = machine_find(instance->target->id.pid);

    TRACE("rundown of %u", instance->target->id.pid);
    if (!process || !process_id_equal(&process->id, &instance->target->id))
        return -ESRCH;
    if (process->family)
        instance->shared =
            (struct shared_mapping){SLOT_START(0), SLOT_START(SLOTS), .inode = process->family};
    for (unsigned slot = 0; slot < SLOTS; slot++)
        if (process->code[slot])
            load(instance, SLOT_START(slot), process->code[slot], sink);
    return 0;
}

const struct runtime listing_runtime = {"v8", .decode = decode, .rundown = rundown};
const struct runtime forgetful_runtime = {"itt", .decode = decode};
const struct runtime sharing_runtime = {"v8", .decode = decode, .rundown = rundown,
                                        .shares_code = true};

void machine_boot(const struct runtime *runtime, bool has_service_manager)
{
    TRACE("booting");
    fake_store_reset();
    fake_kernel_reset();
    close_range(STDERR_FILENO + 1, ~0U, 0);
    VECTOR_FOREACH (process, &machine.processes)
        free(*process);
    free(machine.processes.items);
    free(machine.links.items);
    machine = (struct machine){runtime, has_service_manager};
}

void machine_reap_daemon(void)
{
    close_range(STDERR_FILENO + 1, MODEL_FDS - 1, 0);
    if (machine.has_service_manager)
        fake_store_pass_on();
    else
        fake_kernel_reset();
}

struct fake_process *machine_find(uint32_t pid)
{
    VECTOR_FOREACH (process, &machine.processes)
        if ((*process)->id.pid == pid && !(*process)->ended)
            return *process;
    return NULL;
}

static struct fake_process *add(struct fake_process process)
{
    return *VECTOR_PUSH(&machine.processes,
                        memcpy(xmalloc(sizeof(process)), &process, sizeof(process)));
}

struct fake_process *machine_fork(const struct fake_process *parent, uint32_t pid)
{
    struct fake_process *child = add(*parent);

    child->id = (struct process_id){clock_now(), pid, parent->id.exec};
    child->forked = parent->has_runtime;
    child->cpu_time = 0;
    TRACE("%u forks %u", parent->id.pid, pid);
    fake_kernel_on_fork(parent, child);
    return child;
}

struct fake_process *machine_spawn(uint32_t pid)
{
    return machine_fork(&(struct fake_process){.id.pid = 1}, pid);
}

void machine_map_runtime(struct fake_process *process)
{
    TRACE("%u maps the runtime", process->id.pid);
    process->has_runtime = true;
    if (machine.runtime->shares_code)
        process->family = machine.processes.count * PIDS + process->id.pid - FIRST_PID;
    process->cpu_time++;
    fake_kernel_on_mapping(process);
}

struct fake_process *machine_exec(struct fake_process *process)
{
    struct fake_process *next =
        add((struct fake_process){process->id, .cpu_time = process->cpu_time + 1});

    TRACE("%u execs", process->id.pid);
    next->id.exec++;
    process->ended = clock_now();
    fake_kernel_on_end(&next->id, EVENT_EXEC);
    return next;
}

void machine_exit(struct fake_process *process)
{
    TRACE("%u exits", process->id.pid);
    process->ended = clock_now();
    fake_kernel_on_end(&process->id, EVENT_EXIT);
}

void machine_lose_breakpoints(struct fake_process *process)
{
    TRACE("%u loses its breakpoints", process->id.pid);
    process->lost_breakpoints = true;
    process->cpu_time++;
}

static bool reaches(const struct fake_link *link, const struct fake_process *process)
{
    return poll(&(struct pollfd){link->hang_up}, 1, 0) == 0 && !process->lost_breakpoints &&
           (!link->holder.pid || (link->holder.pid == process->id.pid &&
                                  link->holder.start_time == process->id.start_time));
}

static void hit_probes(struct fake_process *process, struct record change)
{
    process->cpu_time++;
    TRACE("%u: op %u at %#lx, from %#lx, of f%lu%s", process->id.pid, change.op, change.start,
          change.from, change.time, machine.ring_is_full ? " (the ring is full)" : "");
    VECTOR_FOREACH (other, &machine.processes)
        if (process->family && (*other)->family == process->family && !(*other)->ended)
            memmove((*other)->code, process->code, sizeof(process->code));
    VECTOR_FOREACH (link, &machine.links)
        if (reaches(link, process))
            fake_kernel_on_code(process, link->build_id, link->turn, &change);
}

unsigned machine_load(struct fake_process *process, unsigned slot)
{
    process->code[slot] = ++machine.last_function;
    hit_probes(process, (struct record){process->code[slot], SLOT_START(slot), .op = RECORD_LOAD});
    return process->code[slot];
}

void machine_move(struct fake_process *process, unsigned from, unsigned to)
{
    process->code[to] = process->code[from];
    process->code[from] = 0;
    hit_probes(process, (struct record){
                            .start = SLOT_START(to), .from = SLOT_START(from), .op = RECORD_MOVE});
}

void machine_unload(struct fake_process *process, unsigned slot)
{
    process->code[slot] = 0;
    hit_probes(process, (struct record){.start = SLOT_START(slot), .op = RECORD_UNLOAD});
}

/* NOLINTBEGIN: the linker chooses these names */
typeof(inspection_run) __wrap_inspection_run, __wrap_inspection_resume;
typeof(open_mapped_code) __wrap_open_mapped_code;
typeof(startup_has_left_linker) __wrap_startup_has_left_linker;
typeof(startup_find_code_mover) __wrap_startup_find_code_mover;
typeof(target_read) __wrap_target_read, __real_target_read;
typeof(uprobe_attach) __wrap_uprobe_attach;

int __wrap_inspection_resume(struct inspection *inspection)
{
    struct build *build = *VECTOR_PUSH(&inspection->builds, NEW(struct build));

    build->runtime = machine.runtime;
    VECTOR_PUSH(&build->sites, (struct site){runtime_mapping.start});
    VECTOR_PUSH(&build->segments,
                (Elf64_Phdr){.p_flags = PF_X, .p_vaddr = runtime_mapping.start, .p_filesz = 1});
    inspection->path = xstrdup("/model/runtime.so");
    return 0;
}

int __wrap_inspection_run(struct inspection *inspection)
{
    if (inspection->target.find_thread(&inspection->target) < 0)
        return -ESRCH;
    inspection->fd = open("/proc/self/exe", O_RDONLY);
    return __wrap_inspection_resume(inspection);
}

int __wrap_open_mapped_code(struct kernel *kernel, const struct process_id *id,
                            const struct inode_id *inode)
{
    return kernel_find_image(kernel, id, &(struct task_info){}) ?: open("/proc/self/exe", O_RDONLY);
}

int __wrap_startup_has_left_linker(struct target *target)
{
    return MIN(target->find_thread(target), 1);
}

int __wrap_startup_find_code_mover(struct target *target, uint64_t address, struct reason *reason)
{
    return 0;
}

/* All that is read of a model's process is its probed instruction, which is zero in the file. */
int __wrap_target_read(struct target *target, uint64_t address, void *ret, size_t size)
{
    if (target->id.pid < FIRST_PID) {
        if (machine.before_real_read)
            machine.before_real_read();
        return __real_target_read(target, address, ret, size);
    }
    if (target->find_thread(target) < 0)
        return -ESRCH;
    memset(ret, 0, size);
    VECTOR_FOREACH (link, &machine.links)
        *(bool *)ret |= reaches(link, machine_find(target->id.pid));
    return 0;
}

int __wrap_uprobe_attach(const struct uprobe_request *request, link_list *links)
{
    const struct fake_process *holder = machine_find(request->pid);
    int ends[2];

    if (request->pid && !holder)
        return -ESRCH;
    TRACE("attaching for pid %d", request->pid);
    VECTOR_FOREACH (process, &machine.processes)
        (*process)->lost_breakpoints &= holder && *process != holder;
    assert_int_equal(pipe(ends), 0);
    VECTOR_PUSH(&machine.links,
                (struct fake_link){fcntl(ends[0], F_DUPFD, MODEL_FDS), request->build_id,
                                   holder ? holder->id : (struct process_id){}, request->turn});
    close(ends[0]);
    VECTOR_PUSH(links, ends[1]);
    return 0;
}
/* NOLINTEND */
