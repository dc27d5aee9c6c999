#include "capture/kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <zlib.h>

#include "base/fd_store.h"
#include "base/io.h"
#include "capture/bpf_features.h"
#include "capture/uprobe.h"

#include "process.skel.h"

#define ITERATOR_OUTPUT_MAX (256 * MIB)
#define RELEASE_PATIENCE (40 * SECOND) /* a lease holds off a writer for 45 */
#define RELEASE_POLL MILLISECOND
#define SPARE_SCRATCH_SLOTS 8

struct program {
    const struct runtime *runtime;
    struct bpf_object *object;
    int fd;
};

struct kernel {
    struct process_bpf *skeleton;
    VECTOR(struct program) programs;
    struct ring ring;
    bool multi_links, inherited;
    _Atomic uint64_t own_perf_events;
};

static const uint32_t zero = 0;
static const uint8_t yes = 1;

#define MAP(name) bpf_map__fd(kernel->skeleton->maps.name)

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return log_verbose && level == LIBBPF_WARN ? vfprintf(stderr, format, arguments) : 0;
}

static int run_once(const struct bpf_program *program)
{
    LIBBPF_OPTS(bpf_test_run_opts, run);

    return bpf_prog_test_run_opts(bpf_program__fd(program), &run);
}

static int configure(struct kernel *kernel, const struct kernel_options *options)
{
    struct shared config = {
        .ring_size = options->ring_size,
        .scratch_slots = bpf_map__max_entries(kernel->skeleton->maps.scratch),
        .by_pid = options->pids.count > 0,
        .by_cgroup = options->cgroups.count > 0,
    };
    int r = bpf_map_update_elem(MAP(shared), &zero, &config, BPF_ANY);

    VECTOR_FOREACH (pid, &options->pids)
        r = r ?: bpf_map_update_elem(MAP(members), pid, &yes, BPF_ANY);
    VECTOR_FOREACH (cgroup, &options->cgroups)
        r = r ?: bpf_map_update_elem(MAP(cgroups), cgroup, &yes, BPF_ANY);
    return r ?: run_once(kernel->skeleton->progs.learn_namespace);
}

static int open_objects(struct kernel *kernel, const struct kernel_options *options)
{
    struct bpf_object_open_opts open_options = bpf_features_open_options();

    kernel->skeleton = process_bpf__open_opts(&open_options);
    if (!kernel->skeleton)
        return last_error();
    bpf_map__set_max_entries(kernel->skeleton->maps.ring, options->ring_size);
    bpf_map__set_max_entries(kernel->skeleton->maps.scratch,
                             2 * get_nprocs_conf() + SPARE_SCRATCH_SLOTS);
    VECTOR_FOREACH (runtime, &options->runtimes) {
        if (!(*runtime)->bpf_object)
            continue;
        open_options.object_name = (*runtime)->name;

        size_t size;
        const void *bytes = (*runtime)->bpf_object(&size);
        struct bpf_object *object = bpf_object__open_mem(bytes, size, &open_options);

        if (!object)
            return last_error();
        VECTOR_PUSH(&kernel->programs, (struct program){*runtime, object});
    }
    return 0;
}

static uint32_t add_to_fingerprint(uint32_t fingerprint, struct bpf_object *object)
{
    struct bpf_program *program;
    struct bpf_map *map;

    bpf_object__for_each_program (program, object)
        fingerprint = crc32(fingerprint, (const void *)bpf_program__insns(program),
                            bpf_program__insn_cnt(program) * sizeof(struct bpf_insn));
    bpf_object__for_each_map (map, object) {
        uint32_t shape[] = {bpf_map__type(map), bpf_map__value_size(map),
                            bpf_map__max_entries(map)};

        fingerprint = crc32(fingerprint, (const void *)shape, sizeof(shape));
    }
    return fingerprint;
}

/* What the names of our descriptors in the store begin with. */
static char *store_prefix(struct kernel *kernel, const struct kernel_options *options,
                          uint32_t salt)
{
    uint32_t fingerprint =
        add_to_fingerprint(salt + EVENT_VERSION + kernel->multi_links, kernel->skeleton->obj);

    VECTOR_FOREACH (program, &kernel->programs)
        fingerprint = add_to_fingerprint(fingerprint, program->object);
    VECTOR_FOREACH (cgroup, &options->cgroups)
        fingerprint = crc32(fingerprint, (const void *)cgroup, sizeof(*cgroup));
    return xprintf("kernel-%08x-", fingerprint);
}

/* Either takes each map from the store, or puts it there. */
static int exchange_maps(struct kernel *kernel, const char *prefix)
{
    struct bpf_map *map;
    int r = 0;

    bpf_object__for_each_map (map, kernel->skeleton->obj) {
        AUTO_FREE char *name = xprintf("%smap-%s", prefix, bpf_map__name(map));
        AUTO_CLOSE int fd = kernel->inherited ? fd_store_take(name) : -1;

        if (kernel->inherited)
            r = r ?: fd < 0 ? fd : bpf_map__reuse_fd(map, fd);
        else
            fd_store_add(name, bpf_map__fd(map));
    }
    return r;
}

static int start_life_cycle(struct kernel *kernel, const struct kernel_options *options,
                            const char *prefix)
{
    struct bpf_program *hooks[] = {kernel->skeleton->progs.on_exit, kernel->skeleton->progs.on_exec,
                                   kernel->skeleton->progs.on_signal,
                                   kernel->skeleton->progs.on_fork};
    AUTO_FREE char *last = xprintf("%slink-%zu", prefix, ARRAY_SIZE(hooks) - 1);

    kernel->inherited = fd_store_find(last);

    int r = kernel->inherited ? exchange_maps(kernel, prefix) ?: process_bpf__load(kernel->skeleton)
                      : process_bpf__load(kernel->skeleton) ?: configure(kernel, options) ?: exchange_maps(kernel, prefix);

    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(hooks); i++) {
        AUTO_FREE char *name = xprintf("%slink-%zu", prefix, i);
        int link = kernel->inherited ? fd_store_take(name)
                                     : bpf_raw_tracepoint_open(NULL, bpf_program__fd(hooks[i]));

        r = MIN(link, 0);
        if (r == 0 && !kernel->inherited)
            fd_store_add(name, link);
    }
    return r;
}

/* Only the program is kept, since the object holds much that loading alone needs. */
static int load_runtime(struct kernel *kernel, struct program *program)
{
    struct bpf_program *probe = bpf_object__find_program_by_name(program->object, "probe");
    struct bpf_map *map;
    int r = 0;

    bpf_object__for_each_map (map, program->object) {
        const struct bpf_map *common =
            bpf_object__find_map_by_name(kernel->skeleton->obj, bpf_map__name(map));

        if (r == 0 && common && !bpf_map__is_internal(map))
            r = bpf_map__reuse_fd(map, bpf_map__fd(common));
    }
    if (kernel->multi_links)
        bpf_program__set_expected_attach_type(probe, UPROBE_MULTI_ATTACH_TYPE);
    r = r ?: bpf_object__load(program->object);
    if (r == 0 && (program->fd = fcntl(bpf_program__fd(probe), F_DUPFD_CLOEXEC, 0)) < 0)
        r = last_error();
    bpf_object__close(TAKE(program->object));
    return r;
}

int kernel_start(const struct kernel_options *options, uint32_t salt, struct kernel **ret,
                 struct reason *reason)
{
    struct kernel *kernel = *ret = NEW(struct kernel);

    libbpf_set_print(print_libbpf);
    kernel->multi_links = !options->perf_links && uprobe_multi_works();

    int r = open_objects(kernel, options);
    AUTO_FREE char *prefix = r < 0 ? NULL : store_prefix(kernel, options, salt);

    r = r ?: start_life_cycle(kernel, options, prefix);
    if (r < 0)
        return refuse(reason, r, "the kernel refuses the process tracker: %m; --verbose shows why");
    VECTOR_FOREACH (program, &kernel->programs) {
        r = load_runtime(kernel, program);
        if (r < 0)
            return refuse(reason, r,
                          "the kernel refuses the BPF program for %s: %m; --verbose shows why, and "
                          "--runtime can leave it out",
                          program->runtime->name);
    }
    r = ring_open(&kernel->ring, MAP(ring), options->ring_size);
    return r < 0 ? refuse(reason, r, "cannot map the ring buffer: %m; try a smaller --ring-size")
                 : 0;
}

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
    VECTOR_FOREACH (program, &kernel->programs)
        if (program->runtime == runtime)
            return program->fd;
    return -EBADF;
}

bool kernel_uses_multi_links(struct kernel *kernel)
{
    return kernel->multi_links;
}

struct shared kernel_counters(struct kernel *kernel)
{
    struct shared counters = {};

    bpf_map_lookup_elem(MAP(shared), &zero, &counters);
    return counters;
}

/*
 * Once a listing of one task's mappings has filled the kernel's buffer, each read after its end
 * gives its last part again. So it ends where the addresses stop rising.
 */
static int read_mappings(int fd, struct buffer *output)
{
    for (size_t checked = 1;;) {
        int r = read_to_end(fd, output, output->size);
        const struct mapping_info *mappings = (const void *)output->data;

        for (; checked < output->size / sizeof(*mappings); checked++) {
            if (mappings[checked].start <= mappings[checked - 1].start) {
                output->size = checked * sizeof(*mappings);
                return 0;
            }
        }
        if (r != -EFBIG || output->size > ITERATOR_OUTPUT_MAX)
            return r;
    }
}

/* Runs an iterator over one thread, or one process's threads, or if both are 0 over all. */
static int iterate(struct kernel *kernel, const struct bpf_program *program, pid_t tid, pid_t pid,
                   struct buffer *output)
{
    union bpf_iter_link_info filter = {.task = {.tid = tid, .pid = pid}};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &filter,
                .iter_info_len = sizeof(filter));
    AUTO_CLOSE int link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, &options);
    AUTO_CLOSE int fd = link < 0 ? link : bpf_iter_create(link);

    if (fd >= 0 && program == kernel->skeleton->progs.list_mappings)
        return read_mappings(fd, output);
    return fd < 0 ? fd : read_to_end(fd, output, ITERATOR_OUTPUT_MAX);
}

#define ITERATE_INTO(vector, program, tid, pid)                                             \
    ({                                                                                      \
        AUTO_BUFFER struct buffer output_ = {};                                             \
        int r_ = iterate(kernel, kernel->skeleton->progs.program, tid, pid, &output_);      \
        if (r_ == 0) {                                                                      \
            (vector)->count = (vector)->capacity = output_.size / sizeof(*(vector)->items); \
            (vector)->items = (void *)TAKE(output_.data);                                   \
        }                                                                                   \
        r_;                                                                                 \
    })

static int compare_threads(const void *a, const void *b)
{
    return task_info_compare(a, b)
               ?: COMPARE(((const struct task_info *)b)->tid != 0, ((const struct task_info *)a)->tid != 0)
               ?: COMPARE(((const struct task_info *)a)->tid, ((const struct task_info *)b)->tid);
}

/* A process whose first thread has exited is listed by each of its others too. */
static void keep_one_thread_each(task_list *tasks)
{
    size_t kept = 0;

    VECTOR_SORT(tasks, compare_threads);
    VECTOR_FOREACH (task, tasks)
        if (kept == 0 || task_info_compare(task, &tasks->items[kept - 1]) != 0)
            tasks->items[kept++] = *task;
    tasks->count = kept;
}

int kernel_list_tasks(struct kernel *kernel, task_list *ret)
{
    int r = ITERATE_INTO(ret, list_tasks, 0, 0);

    keep_one_thread_each(ret);
    return r;
}

int kernel_find_task(struct kernel *kernel, pid_t pid, struct task_info *ret)
{
    AUTO_VECTOR task_list first = {}, all = {};
    int r = ITERATE_INTO(&first, list_tasks, pid, 0);

    if (r < 0 || first.count == 0 || first.items[0].process.pid != (uint32_t)pid)
        return r ?: -ESRCH;
    if (!first.items[0].tid && (r = ITERATE_INTO(&all, list_tasks, 0, pid)) < 0)
        return r;
    keep_one_thread_each(&all);
    *ret = all.count ? all.items[0] : first.items[0];
    return 0;
}

int kernel_list_mappings(struct kernel *kernel, pid_t tid, mapping_info_list *ret)
{
    return ITERATE_INTO(ret, list_mappings, tid, 0);
}

uint64_t kernel_cpu_time(struct kernel *kernel, pid_t pid)
{
    struct timespec time;
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return 0;
    return clock_from_timespec(time);
}

/* The kernel numbers perf events in turn, so a new one's id tells how many others were opened. */
uint64_t kernel_profiler_count(struct kernel *kernel)
{
    struct perf_event_attr attr = {.size = sizeof(attr),
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1};
    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    uint64_t id;

    if (event < 0 || ioctl(event, PERF_EVENT_IOC_ID, &id) < 0)
        return clock_now();
    return id - ++kernel->own_perf_events + kernel_counters(kernel).tracers_started;
}

int kernel_list_profiled(struct kernel *kernel, profiled_list *ret)
{
    return ITERATE_INTO(ret, list_profiled, 0, 0);
}

static unsigned count_references(struct kernel *kernel, int fd)
{
    uint64_t arguments[] = {fd};
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
    int program = bpf_program__fd(kernel->skeleton->progs.count_references);

    return bpf_prog_test_run_opts(program, &run) < 0 ? UINT_MAX : run.retval;
}

void kernel_close_last(struct kernel *kernel, int fd)
{
    uint64_t deadline = clock_now() + RELEASE_PATIENCE;

    while (fd_store_is_used() && count_references(kernel, fd) > 1) {
        if (clock_now() > deadline) {
            log_message(
                "the service manager does not let go of a probe; it stays in until it does");
            break;
        }
        usleep(RELEASE_POLL / MICROSECOND);
    }
    close(fd);
}

void kernel_set_unjournalled(struct kernel *kernel, uint64_t since)
{
    bpf_map_update_elem(MAP(unjournalled), &zero, &since, BPF_ANY);
}

uint64_t kernel_unjournalled(struct kernel *kernel)
{
    uint64_t since = 0;

    bpf_map_lookup_elem(MAP(unjournalled), &zero, &since);
    return since;
}

int kernel_set_layout(struct kernel *kernel, uint32_t id, const struct build *build, bool turn)
{
    struct probe_layout layout = {.turn = turn};

    memcpy(layout.words, build->layout, sizeof(layout.words));
    return bpf_map_update_elem(MAP(layouts), &id, &layout, BPF_ANY);
}

uint32_t kernel_next_layout(struct kernel *kernel, uint32_t id)
{
    return bpf_map_get_next_key(MAP(layouts), id ? &id : NULL, &id) == 0 ? id : 0;
}

void kernel_remove_layout(struct kernel *kernel, uint32_t id)
{
    bpf_map_delete_elem(MAP(layouts), &id);
}

int kernel_find_watch(struct kernel *kernel, const struct process_id *id, struct watch *ret)
{
    if (bpf_map_lookup_elem(MAP(watches), &id->pid, ret) < 0 ||
        !process_id_equal(&ret->process, id))
        return -ESRCH;
    return 0;
}

int kernel_watch(struct kernel *kernel, const struct process_id *id)
{
    struct watch watch = {.process = *id, .gap_start = UINT64_MAX};
    int r = bpf_map_update_elem(MAP(watches), &id->pid, &watch, BPF_NOEXIST);
    struct task_info task;

    if (r < 0 && r != -EEXIST)
        return r;

    /* Checked afterwards: an exit from here on is reported. */
    int found = kernel_find_image(kernel, id, &task);

    if (found < 0 && r == 0)
        kernel_unwatch(kernel, id);
    return found;
}

void kernel_unwatch(struct kernel *kernel, const struct process_id *id)
{
    struct watch watch;

    if (kernel_find_watch(kernel, id, &watch) == 0)
        bpf_map_delete_elem(MAP(watches), &id->pid);
}

void kernel_list_losses(struct kernel *kernel, watch_list *watches)
{
    uint32_t pid, *previous = NULL;
    struct watch watch;

    /* The walk starts over when its key is deleted, hence the bound. */
    for (int i = 0;
         i < 4 * PROCESSES_MAX && bpf_map_get_next_key(MAP(watches), previous, &pid) == 0;
         i++, previous = &pid)
        if (bpf_map_lookup_elem(MAP(watches), &pid, &watch) == 0 && watch.dropped)
            VECTOR_PUSH(watches, watch);
}

void kernel_claim(struct kernel *kernel, pid_t pid)
{
    bpf_map_update_elem(MAP(claimed), &pid, &yes, BPF_ANY);
}

void kernel_unclaim(struct kernel *kernel, pid_t pid)
{
    bpf_map_delete_elem(MAP(claimed), &pid);
}
