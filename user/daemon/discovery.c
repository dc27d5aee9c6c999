#include "daemon/discovery.h"

#include "capture/mapping_events.h"
#include "daemon/files.h"
#include "daemon/intake.h"
#include "daemon/publish.h"

#define POLL_INTERVAL (4 * MILLISECOND)
#define RESCAN_INTERVAL MINUTE
#define RESCAN_SOON SECOND
#define STORM_MAPPINGS 200 /* within STORM_WINDOW */
#define STORM_WINDOW (200 * MILLISECOND)
#define STORM_RESCANS 25 /* a window apart, before listening again */

struct scan {
    struct job job;
    pid_t pid;
    struct task_info task;
    uint64_t again; /* since when another scan is needed, or NEVER */
    mapping_info_list mappings;
    int result;
    UT_hash_handle hh;
};

static struct mapping_events sideband;
static bool listening, stopped;
static pid_list heard;
static task_list known; /* as of the last rescan, by pid */
static struct scan *scans;

static void on_rescan(struct timer *timer)
{
    discovery_rescan();
    publish_verify(NEVER);
}

static struct timer rescan_timer = {.fire = on_rescan};

static void run_scan(struct job *job)
{
    struct scan *scan = CONTAINER_OF(job, struct scan, job);

    scan->result = kernel_list_mappings(scan->pid, &scan->mappings);
    if (scan->result == 0 && !kernel_is_current(&scan->task.process))
        scan->result = -ESRCH;
}

static void finish_scan(struct job *job)
{
    AUTO_FREE struct scan *scan = CONTAINER_OF(job, struct scan, job);

    HASH_DEL(scans, scan);
    if (scan->result < 0 && scan->result != -ESRCH)
        discovery_rescan_soon();
    VECTOR_FOREACH (mapping, &scan->mappings)
        if (scan->result == 0 && mapping->executable && !stopped)
            files_notice(&(struct sighting){scan->task, *mapping, job->pending.since});
    free(scan->mappings.items);
    if (scan->again != NEVER)
        discovery_scan(scan->pid, scan->again);
}

static void scan_task(const struct task_info *task, uint64_t since)
{
    pid_t pid = (pid_t)task->process.pid;
    struct scan *scan;

    HASH_FIND(hh, scans, &pid, sizeof(pid), scan);
    if (scan) {
        scan->again = MIN(scan->again, since);
        return;
    }
    scan = NEW(struct scan);
    *scan = (struct scan){
        .job = {run_scan, finish_scan, LANE_DISCOVER,
                .pending = {since, "listing its mappings", pid, task->uid}},
        .pid = pid,
        .task = *task,
        .again = NEVER,
    };
    HASH_ADD(hh, scans, pid, sizeof(pid), scan);
    pool_submit(&scan->job);
}

void discovery_scan(pid_t pid, uint64_t since)
{
    struct task_info task;
    int r = stopped ? -ESRCH : kernel_find_task(pid, &task);

    if (r == 0)
        scan_task(&task, since);
    else if (r != -ESRCH)
        discovery_rescan_soon();
}

static void on_mapping(pid_t pid, const struct inode_id *inode)
{
    if (!files_is_plain(inode))
        VECTOR_PUSH(&heard, pid);
}

static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static unsigned storm_rescans; /* that are left */

static void on_storm_timer(struct timer *timer)
{
    if (--storm_rescans == 0 && mapping_events_resume(&sideband) < 0) {
        mapping_events_pause(&sideband);
        storm_rescans = STORM_RESCANS;
    }
    if (storm_rescans)
        timer_after(timer, STORM_WINDOW);
    discovery_rescan();
}

/* Each record slows the process that it is about, so in a storm of execs polling is cheaper. */
static void watch_for_storm(unsigned mappings, uint64_t now)
{
    static struct timer timer = {.fire = on_storm_timer};
    static uint64_t since, total;

    if (now - since > STORM_WINDOW) {
        since = now;
        total = 0;
    }
    total += mappings;
    if (total < STORM_MAPPINGS || storm_rescans)
        return;
    log_debug("many programs are starting; polling for new mappings");
    mapping_events_pause(&sideband);
    storm_rescans = STORM_RESCANS;
    timer_after(&timer, STORM_WINDOW);
}

static bool drain(void)
{
    uint64_t now = clock_now();
    int count = listening ? mapping_events_read(&sideband, on_mapping) : 0;

    VECTOR_SORT(&heard, compare_pids);
    VECTOR_FOREACH (pid, &heard)
        if (pid == heard.items || pid[0] != pid[-1])
            discovery_scan(*pid, now);
    heard.count = 0;
    if (count < 0)
        timer_after(&rescan_timer, 10 * POLL_INTERVAL);
    watch_for_storm(count < 0 ? STORM_MAPPINGS : count, now);
    return count != 0;
}

static bool has_changed(const struct task_info *task)
{
    const struct task_info *old = VECTOR_SEARCH(&known, task, task_info_compare);

    return !old || !process_id_equal(&old->process, &task->process) ||
           old->executable_pages != task->executable_pages;
}

void discovery_rescan(void)
{
    uint64_t now = clock_now();
    task_list tasks = {};
    int r = stopped ? -ECANCELED : kernel_list_tasks(&tasks);

    timer_at(&rescan_timer, now + (listening && r == 0 ? RESCAN_INTERVAL : RESCAN_SOON));
    if (r < 0)
        return;
    drain();
    VECTOR_SORT(&tasks, task_info_compare);
    VECTOR_FOREACH (task, &tasks)
        if (task->executable_pages && has_changed(task))
            scan_task(task, now);
    free(known.items);
    known = tasks;
    intake_reconcile(tasks.items, tasks.count, now);
    files_sweep_soon();
}

void discovery_rescan_soon(void)
{
    known.count = 0;
    timer_after(&rescan_timer, RESCAN_SOON);
}

void discovery_start(void)
{
    static struct feed feed = {.drain = drain, .interval = POLL_INTERVAL};
    int r = mapping_events_open(&sideband) ?: feed_start(&feed, sideband.fd);

    listening = r == 0;
    if (r < 0)
        log_error(r, "cannot listen for new mappings: %m; looking for them once a second instead");
    discovery_rescan();
}

void discovery_stop(void)
{
    stopped = true;
}
