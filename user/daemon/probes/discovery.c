#include "daemon/probes/discovery.h"

#define PAUSE_MIN (4 * MILLISECOND)
#define PAUSE_MAX (32 * MILLISECOND)
#define BUSY_RECORDS 100 /* in one batch; the kernel's buffers hold five times as many */
#define RESCAN_INTERVAL MINUTE
#define RESCAN_SOON SECOND
#define SEGMENT_GAP_MAX (4 * MIB)
#define COPY_SIZE_MIN (16 * KIB) /* more than the code that the kernel maps into each process */
#define STORM_PROGRAMS 50        /* within STORM_WINDOW */
#define STORM_WINDOW (200 * MILLISECOND)
#define STORM_RESCANS 25 /* a window apart, before listening again */

/* One look at one process's mappings. */
struct scan {
    struct job job;
    struct discovery *discovery;
    pid_t pid;
    struct task_info task;
    uint64_t again; /* since when another scan is needed, or NEVER */
    mapping_info_list mappings;
    int result;
    UT_hash_handle hh;
};

static void note_failure(struct discovery *discovery, int error)
{
    if (error == 0 || error == -ESRCH)
        return;
    if (!discovery->requests.all && discovery->known.count && error != -EAGAIN)
        log_error(error, "cannot look at a process: %m; retrying");
    scan_queue_add_all(&discovery->requests);
}

static void run_scan(struct job *job)
{
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    struct kernel *kernel = scan->discovery->services->kernel;
    struct task_info task;

    scan->result = kernel_list_mappings(kernel, (pid_t)scan->task.tid, &scan->mappings)
                       ?: kernel_find_image(kernel, &scan->task.process, &task);
    /* The thread that was asked may have exited meanwhile, and left the list short. */
    if (scan->result == 0 && task.tid != scan->task.tid)
        scan->result = -EAGAIN;
}

/* A process that has copied a file's code elsewhere keeps the file's other segments around it. */
static void notice_neighbour(const struct scan *scan, const struct mapping_info *code,
                             const struct mapping_info *neighbour)
{
    if (code->end - code->start >= COPY_SIZE_MIN && neighbour->inode.number &&
        !neighbour->nameless_code &&
        memcmp(&neighbour->inode, &code->inode, sizeof(code->inode)) != 0)
        file_table_notice(scan->discovery->files,
                          &(struct sighting){scan->task, *neighbour, code->start, code->end,
                                             scan->job.pending.since});
}

static void notice_mappings(const struct scan *scan)
{
    struct probe_listener *listener = scan->discovery->files->listener;
    const mapping_info_list *mappings = &scan->mappings;

    VECTOR_FOREACH (mapping, mappings) {
        if (mapping->executable)
            file_table_notice(
                scan->discovery->files,
                &(struct sighting){scan->task, *mapping, .since = scan->job.pending.since});
        if (mapping->nameless_code && mapping->end - mapping->start >= COPY_SIZE_MIN)
            jit_users_suspect(&scan->discovery->jit_users, scan->pid, scan->job.pending.since);
        if (mapping->nameless_code && mapping > mappings->items &&
            mapping->start - mapping[-1].end <= SEGMENT_GAP_MAX)
            notice_neighbour(scan, mapping, mapping - 1);
        if (mapping->nameless_code && mapping + 1 < mappings->items + mappings->count &&
            mapping[1].start - mapping->end <= SEGMENT_GAP_MAX)
            notice_neighbour(scan, mapping, mapping + 1);
    }
    listener->scanned(listener, &scan->task.process, scan->job.started);
}

static void finish_scan(struct job *job)
{
    AUTO_FREE struct scan *scan = CONTAINER_OF(job, struct scan, job);
    struct discovery *discovery = scan->discovery;

    HASH_DEL(discovery->scans, scan);
    if (scan->result == 0 && !discovery->stopped)
        notice_mappings(scan);
    note_failure(discovery, scan->result);
    free(scan->mappings.items);
    if (scan->again != NEVER)
        scan_queue_add(&discovery->requests, scan->pid, scan->again);
}

static void scan_task(struct discovery *discovery, const struct task_info *task, uint64_t since)
{
    pid_t pid = (pid_t)task->process.pid;
    struct scan *scan;

    HASH_FIND(hh, discovery->scans, &pid, sizeof(pid), scan);
    if (scan) {
        scan->again = MIN(scan->again, since);
        return;
    }
    scan = NEW(struct scan);
    *scan = (struct scan){
        .job = {run_scan, finish_scan, LANE_DISCOVER,
                .pending = {since, "listing its mappings", pid, task->uid}},
        .discovery = discovery,
        .pid = pid,
        .task = *task,
        .again = NEVER,
    };
    HASH_ADD(hh, discovery->scans, pid, sizeof(pid), scan);
    pool_submit(discovery->services->pool, &scan->job);
}

static int compare_requests(const void *a, const void *b)
{
    const struct scan_request *x = a, *y = b;

    return COMPARE(x->pid, y->pid) ?: COMPARE(x->since, y->since);
}

static void read_requests(struct discovery *discovery)
{
    struct scan_queue *queue = &discovery->requests;
    AUTO_VECTOR scan_request_list requests = queue->processes;
    struct task_info task;

    queue->processes = (scan_request_list){};
    VECTOR_SORT(&requests, compare_requests);
    VECTOR_FOREACH (request, &requests) {
        if (discovery->stopped || (request > requests.items && request->pid == request[-1].pid))
            continue;

        int r = kernel_find_task(discovery->services->kernel, request->pid, &task);

        if (r == 0 && task.tid)
            scan_task(discovery, &task, request->since);
        note_failure(discovery, r);
    }
    if (queue->all) {
        discovery->known.count = 0;
        timer_after(&discovery->rescan, RESCAN_SOON);
    }
    if (queue->changed)
        timer_at(&discovery->rescan, 0);
    if (queue->sweep)
        file_table_sweep_soon(discovery->files);
    queue->all = queue->changed = queue->sweep = false;
}

static void on_requests(struct timer *timer)
{
    read_requests(CONTAINER_OF(timer, struct discovery, requests.reader));
}

static void on_storm_timer(struct timer *timer)
{
    struct discovery *discovery = CONTAINER_OF(timer, struct discovery, storm);

    if (--discovery->storm_rescans_left == 0 && mapping_events_resume(&discovery->events) < 0) {
        mapping_events_pause(&discovery->events);
        discovery->storm_rescans_left = STORM_RESCANS;
    }
    if (discovery->storm_rescans_left)
        timer_after(timer, STORM_WINDOW);
    discovery_rescan(discovery);
}

/* Each event slows the process that it is about, so in a storm of execs polling is cheaper. */
static void watch_for_storm(struct discovery *discovery, unsigned programs)
{
    uint64_t now = clock_now();

    if (now - discovery->window_start > STORM_WINDOW) {
        discovery->window_start = now;
        discovery->window_programs = 0;
    }
    discovery->window_programs += programs;
    if (discovery->window_programs < STORM_PROGRAMS || discovery->storm_rescans_left)
        return;
    log_debug("many programs are starting; polling for new mappings");
    mapping_events_pause(&discovery->events);
    discovery->storm_rescans_left = STORM_RESCANS;
    timer_after(&discovery->storm, STORM_WINDOW);
}

static void on_mapping(pid_t pid, const struct inode_id *inode, void *context)
{
    struct discovery *discovery = context;

    if (!inode) {
        jit_users_suspect(&discovery->jit_users, pid, clock_now());
        return;
    }
    discovery->new_programs += pid != discovery->last_pid;
    discovery->last_pid = pid;
    if (!file_table_is_plain(discovery->files, inode))
        scan_queue_add(&discovery->requests, pid, clock_now());
}

static enum batch_outcome read_events(struct batch_watch *watch)
{
    struct discovery *discovery = CONTAINER_OF(watch, struct discovery, events_watch);
    int count =
        discovery->listening ? mapping_events_read(&discovery->events, on_mapping, discovery) : 0;
    /* JITs map and protect anonymous code all the time, which is no news. */
    bool urgent = count < 0 || count > BUSY_RECORDS || discovery->new_programs ||
                  discovery->requests.processes.count;

    read_requests(discovery);
    if (count < 0)
        timer_after(&discovery->rescan, 10 * PAUSE_MIN);
    /* With --pid someone is recording, and a late start would cost them names. */
    if (!discovery->services->options->kernel.pids.count)
        watch_for_storm(discovery, discovery->new_programs);
    discovery->new_programs = 0;
    return count == 0 ? BATCH_EMPTY : urgent ? BATCH_URGENT : BATCH_CAN_WAIT;
}

static bool has_changed(const struct discovery *discovery, const struct task_info *task)
{
    const struct task_info *old = VECTOR_SEARCH(&discovery->known, task, task_info_compare);

    return !old || !process_id_equal(&old->process, &task->process) ||
           old->executable_pages != task->executable_pages;
}

void discovery_rescan(struct discovery *discovery)
{
    struct probe_listener *listener = discovery->files->listener;
    uint64_t now = clock_now();
    task_list tasks = {};
    int r =
        discovery->stopped ? -ECANCELED : kernel_list_tasks(discovery->services->kernel, &tasks);

    timer_at(&discovery->rescan,
             now + (discovery->listening && r == 0 ? RESCAN_INTERVAL : RESCAN_SOON));
    if (r < 0) {
        note_failure(discovery, discovery->stopped ? 0 : r);
        return;
    }
    jit_users_prune(&discovery->jit_users, &tasks);
    read_events(&discovery->events_watch);
    VECTOR_FOREACH (task, &tasks)
        if (task->executable_pages && has_changed(discovery, task))
            scan_task(discovery, task, now);
    free(discovery->known.items);
    discovery->known = tasks;
    listener->tasks_listed(listener, &tasks, now);
    file_table_sweep_soon(discovery->files);
}

static void on_rescan(struct timer *timer)
{
    discovery_rescan(CONTAINER_OF(timer, struct discovery, rescan));
}

void discovery_init(struct discovery *discovery, const struct services *services,
                    struct file_table *files)
{
    *discovery = (struct discovery){
        .services = services,
        .files = files,
        .jit_users = {services},
        .rescan = {services->loop, on_rescan},
        .events_watch = {read_events, PAUSE_MIN, PAUSE_MAX},
        .storm = {services->loop, on_storm_timer},
    };
    scan_queue_start(&discovery->requests, services->loop, on_requests);
}

void discovery_start(struct discovery *discovery)
{
    int r = mapping_events_open(&discovery->events)
                ?: batch_watch_start(&discovery->events_watch, discovery->services->loop,
                                     discovery->events.fd);

    discovery->listening = r == 0;
    if (r < 0)
        log_error(r, "cannot listen for new mappings: %m; looking for them once a second instead");
    discovery_rescan(discovery);
}

void discovery_stop(struct discovery *discovery)
{
    discovery->stopped = true;
}
