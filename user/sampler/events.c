#include "sampler/events.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "arch/arch.h"
#include "base/clock.h"
#include "base/io.h"
#include "capture/bpf_features.h"

#include "sampler.skel.h"

#define SAMPLED \
    (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)
#define WAKING_PART 4 /* of a ring, at which the reader is woken */
#define LEAF_STACK_SIZE COPY_SIZE

/* The kernel lowers its limit by itself, whenever it finds that samples take too long. */
static unsigned allowed_frequency(unsigned wanted)
{
    AUTO_BUFFER struct buffer text = {};
    int r = read_file_at(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", &text, KIB);
    unsigned limit = r < 0 ? wanted : strtoul(text.data, NULL, 10);

    if (limit < wanted)
        log_message("sampling at %u Hz, since kernel.perf_event_max_sample_rate does not allow %u",
                    limit, wanted);
    return MIN(limit, wanted);
}

static int open_event(const struct perf_event_attr *attr, int whom, int cpu, unsigned flags)
{
    int fd = (int)syscall(SYS_perf_event_open, attr, whom, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);

    return fd < 0 ? last_error() : fd;
}

static int load_program(struct sampling_events *events, struct reason *reason)
{
    struct bpf_object_open_opts options = bpf_features_open_options();
    LIBBPF_OPTS(bpf_test_run_opts, run);

    libbpf_set_print(NULL);
    events->program = sampler_bpf__open_opts(&options);
    if (!events->program || sampler_bpf__load(events->program) < 0 ||
        bpf_prog_test_run_opts(bpf_program__fd(events->program->progs.learn_namespace), &run) < 0)
        return refuse(reason, last_error(), "cannot load the sampler: %m; %s",
                      errno == EPERM ? "run this with sudo" : "see jitsym doctor");
    sampling_events_copy_stacks(events, true);
    return 0;
}

static size_t mapping_size(const struct sampling_events *events)
{
    return getpagesize() + events->ring_size;
}

static int open_channel(struct sampling_events *events, int cpu, struct reason *reason)
{
    AUTO_CLOSE int fd = open_event(&events->channel_attr, -1, cpu, 0);

    if (fd == -ENODEV) /* the CPU is offline */
        return 0;
    if (fd < 0)
        return refuse(reason, fd, "cannot open a perf event: %m%s",
                      fd == -EACCES
                          ? "; if kernel.perf_event_paranoid is above 2, that takes CAP_SYS_ADMIN"
                          : "");

    void *ring = mmap(NULL, mapping_size(events), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (ring == MAP_FAILED)
        return refuse(reason, last_error(),
                      "cannot map a ring of %zu KiB for each CPU: %m; raise ulimit -l",
                      events->ring_size / KIB);

    int channel = VECTOR_PUSH(&events->cpus, (struct cpu_ring){cpu, TAKE_FD(fd), ring})->channel;

    if (bpf_map_update_elem(bpf_map__fd(events->program->maps.channels), &cpu, &channel, 0) < 0)
        return refuse(reason, last_error(), "cannot give the sampler its ring: %m");
    return 0;
}

static void choose_event(struct sampling_events *events, const struct sampler_options *options)
{
    struct perf_event_attr *attr = &events->attr;

    *attr = (struct perf_event_attr){
        .size = PERF_ATTR_SIZE_VER7, /* it goes into the file, and perf 6.1 refuses a larger one */
        .sample_type = SAMPLED | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER,
        .sample_regs_user = ARCH_SAMPLED_REGISTERS,
        .read_format = PERF_FORMAT_OF_LOST,
        .disabled = true,
        .inherit = options->scope.pids.count > 0,
        .exclude_callchain_user = true,
        .exclude_guest = true,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    if (options->off_cpu) {
        attr->type = PERF_TYPE_SOFTWARE;
        attr->config = PERF_COUNT_SW_CONTEXT_SWITCHES;
        attr->sample_period = attr->context_switch = true;
        events->name = OFF_CPU_EVENT;
        return;
    }
    attr->type = PERF_TYPE_HARDWARE;
    attr->config = PERF_COUNT_HW_CPU_CYCLES;
    attr->freq = true;
    attr->sample_freq = allowed_frequency(options->frequency);
    events->name = "cycles";

    AUTO_CLOSE int trial = open_event(attr, 0, -1, 0);

    /* A hybrid processor has an event for each kind of core, and this would be only the first. */
    if (trial < 0 || options->by_clock ||
        access("/sys/bus/event_source/devices/cpu_atom", F_OK) == 0) {
        attr->type = PERF_TYPE_SOFTWARE;
        attr->config = PERF_COUNT_SW_CPU_CLOCK;
        attr->exclude_idle = true;
        events->name = "cpu-clock";
    }
}

static int open_on_each_cpu(struct sampling_events *events, int whom, unsigned flags,
                            struct reason *reason)
{
    int program = bpf_program__fd(events->program->progs.copy_for_sample);

    VECTOR_FOREACH (cpu, &events->cpus) {
        int fd = open_event(&events->attr, whom, cpu->cpu, flags);

        if (fd == -ESRCH)
            return 0;
        if (fd < 0)
            return refuse(reason, fd, "cannot open a perf event: %m%s",
                          fd == -EMFILE ? "; each thread needs one for each CPU, so use --cgroup"
                                        : "");
        VECTOR_PUSH(&events->fds, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->channel) < 0 ||
            ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0)
            return refuse(reason, last_error(), "cannot put the sampler on a perf event: %m");
    }
    return 0;
}

static int open_for_scope(struct sampling_events *events, const struct process_scope *scope,
                          const pid_list *pids, struct reason *reason)
{
    AUTO_VECTOR pid_list threads = {};
    int r = 0;

    if (!scope->pids.count && !scope->cgroup)
        return open_on_each_cpu(events, -1, 0, reason);
    if (!scope->pids.count) {
        AUTO_CLOSE int cgroup = open(scope->cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

        return cgroup < 0 ? refuse(reason, last_error(), "cannot open %s: %m", scope->cgroup)
                          : open_on_each_cpu(events, cgroup, PERF_FLAG_PID_CGROUP, reason);
    }
    /* All are listed first: a thread that has inherited the events must not get a second set. */
    VECTOR_FOREACH (pid, pids)
        pid_list_threads(*pid, &threads);
    VECTOR_FOREACH (thread, &threads)
        r = r ?: open_on_each_cpu(events, *thread, 0, reason);
    return r;
}

int sampling_events_open(struct sampling_events *events, const struct sampler_options *options,
                         const pid_list *pids, struct reason *reason)
{
    int r = load_program(events, reason);

    events->ring_size = options->ring_size;
    events->channel_attr = (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_type = SAMPLED | PERF_SAMPLE_RAW,
        .sample_id_all = true,
        .watermark = true,
        .wakeup_watermark = options->ring_size / WAKING_PART,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    choose_event(events, options);
    for (int cpu = 0, count = get_nprocs_conf(); r == 0 && cpu < count; cpu++)
        r = open_channel(events, cpu, reason);
    return r ?: open_for_scope(events, &options->scope, pids, reason);
}

void sampling_events_free(struct sampling_events *events)
{
    VECTOR_FOREACH (fd, &events->fds)
        close(*fd);
    VECTOR_FOREACH (cpu, &events->cpus) {
        munmap(cpu->ring, mapping_size(events));
        close(cpu->channel);
    }
    free(events->fds.items);
    free(events->cpus.items);
    sampler_bpf__destroy(events->program);
}

void sampling_events_switch(struct sampling_events *events, bool on)
{
    VECTOR_FOREACH (fd, &events->fds)
        ioctl(*fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void sampling_events_copy_stacks(struct sampling_events *events, bool whole)
{
    events->program->bss->stack_max = whole ? COPIED_STACK_MAX : LEAF_STACK_SIZE;
}

void sampling_events_guide(struct sampling_events *events, uint32_t pid,
                           const struct heap_guide *guide)
{
    int guides = bpf_map__fd(events->program->maps.guides);

    if (guide)
        bpf_map_update_elem(guides, &pid, guide, BPF_ANY);
    else
        bpf_map_delete_elem(guides, &pid);
}

uint64_t sampling_events_lost(const struct sampling_events *events)
{
    uint64_t lost = events->program->bss->lost;

    VECTOR_FOREACH (fd, &events->fds) {
        struct {
            uint64_t value, lost;
        } counts;

        if (read(*fd, &counts, sizeof(counts)) == sizeof(counts))
            lost += counts.lost;
    }
    return lost;
}

bool sampling_events_have_ended(struct sampling_events *events)
{
    if (!events->attr.inherit)
        return false;
    while (events->ended < events->fds.count &&
           poll(&(struct pollfd){events->fds.items[events->ended]}, 1, 0) > 0)
        events->ended++;
    return events->ended == events->fds.count;
}

bool sampling_events_wait(struct sampling_events *events, int fd, uint64_t timeout)
{
    AUTO_VECTOR VECTOR(struct pollfd) watched = {};

    VECTOR_PUSH(&watched, (struct pollfd){fd, POLLIN});
    VECTOR_FOREACH (cpu, &events->cpus)
        VECTOR_PUSH(&watched, (struct pollfd){cpu->channel, POLLIN});
    poll(watched.items, watched.count, (int)howmany(timeout, MILLISECOND));
    return watched.items[0].revents;
}
