#include "daemon/probes/discovery.h"

#define POLL_INTERVAL (4 * MILLISECOND)
#define RESCAN_INTERVAL MINUTE
#define RESCAN_SOON SECOND
#define STORM_MAPPINGS 200 /* within STORM_WINDOW */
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

static void run_scan(struct job *job)
{
    struct scan *scan = CONTAINER_OF(job, struct scan, job);
    struct kernel *kernel = scan->discovery->services->kernel;

    scan->result = kernel_list_mappings(kernel, scan->pid, &scan->mappings);
    if (scan->result == 0 && !kernel_is_current(kernel, &scan->task.process))
        scan->result = -ESRCH;
}

static void finish_scan(struct job *job)
{
    AUTO_FREE struct scan *scan = CONTAINER_OF(job, struct scan, job);
    struct discovery *discovery = scan->discovery;

    HASH_DEL(discovery->scans, scan);
    if (scan->result < 0 && scan->result != -ESRCH)
        scan_queue_add_all(&discovery->requests);
    VECTOR_FOREACH (mapping, &scan->mappings)
        if (scan->result == 0 && mapping->executable && !discovery->stopped)
            file_table_notice(discovery->files,
                              &(struct sighting){scan->task, *mapping, job->pending.since});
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

        if (r == 0)
            scan_task(discovery, &task, request->since);
        queue->all |= r < 0 && r != -ESRCH;
    }
    if (queue->all) {
        discovery->known.count = 0;
        timer_after(&discovery->rescan, RESCAN_SOON);
    }
    if (queue->sweep)
        file_table_sweep_soon(discovery->files);
    queue->all = queue->sweep = false;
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
static void watch_for_storm(struct discovery *discovery, unsigned mappings)
{
    uint64_t now = clock_now();

    if (now - discovery->window_start > STORM_WINDOW) {
        discovery->window_start = now;
        discovery->window_mappings = 0;
    }
    discovery->window_mappings += mappings;
    if (discovery->window_mappings < STORM_MAPPINGS || discovery->storm_rescans_left)
        return;
    log_debug("many programs are starting; polling for new mappings");
    mapping_events_pause(&discovery->events);
    discovery->storm_rescans_left = STORM_RESCANS;
    timer_after(&discovery->storm, STORM_WINDOW);
}

static void on_mapping(pid_t pid, const struct inode_id *inode, void *context)
{
    struct discovery *discovery = context;

    if (!file_table_is_plain(discovery->files, inode))
        scan_queue_add(&discovery->requests, pid, clock_now());
}

static bool read_events(struct batch_watch *watch)
{
    struct discovery *discovery = CONTAINER_OF(watch, struct discovery, events_watch);
    int count =
        discovery->listening ? mapping_events_read(&discovery->events, on_mapping, discovery) : 0;

    read_requests(discovery);
    if (count < 0)
        timer_after(&discovery->rescan, 10 * POLL_INTERVAL);
    watch_for_storm(discovery, count < 0 ? STORM_MAPPINGS : count);
    return count != 0;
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
    if (r < 0)
        return;
    read_events(&discovery->events_watch);
    VECTOR_SORT(&tasks, task_info_compare);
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
        .rescan = {services->loop, on_rescan},
        .events_watch = {read_events, POLL_INTERVAL},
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
