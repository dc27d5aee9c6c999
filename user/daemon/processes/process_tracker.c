#include "daemon/processes/process_tracker.h"

#define ENDED_MAX 4096
#define SHARED_CODE_POLL (5 * MILLISECOND)
#define RING_FULL "events were dropped because the ring was full"

struct tracked {
    struct process process;
    struct decode_queue queue;
    struct probe_keeper keeper;
    uint32_t drops_seen; /* of the kernel's count for it */
    uint64_t last_event;
};

static struct tracked *tracked_of(struct process *process)
{
    return process ? CONTAINER_OF(process, struct tracked, process) : NULL;
}

static struct tracked *find(const struct process_tracker *tracker, uint32_t pid)
{
    return tracked_of(process_set_find(tracker->processes, (pid_t)pid));
}

static struct tracked *find_image(const struct process_tracker *tracker,
                                  const struct process_id *id)
{
    struct tracked *tracked = find(tracker, id->pid);

    return tracked && process_id_equal(&tracked->process.id, id) ? tracked : NULL;
}

static struct tracked *add(struct process_tracker *tracker, const struct process_id *id, uid_t uid)
{
    struct tracked *tracked = NEW(struct tracked);

    tracked->last_event = id->start_time;
    decode_queue_init(&tracked->queue, &tracker->queues, &tracked->process);
    probe_keeper_init(&tracked->keeper, &tracked->queue);
    process_begin(&tracked->process, tracker->processes, id, uid);
    return tracked;
}

void process_tracker_restore(struct process_tracker *tracker, const struct task_info *task,
                             const struct table *table, const struct earlier_proof *earlier)
{
    struct tracked *tracked = add(tracker, &task->process, task->uid);

    process_restore(&tracked->process, table);
    probe_keeper_note_task(&tracked->keeper, task);
    probe_keeper_restore(&tracked->keeper, earlier);
    tracked->last_event = MAX(tracked->last_event, earlier->until);
}

static void on_queue_progressed(struct decode_queue *queue)
{
    struct probe_keeper *keeper = &CONTAINER_OF(queue, struct tracked, queue)->keeper;

    coverage_publish(&keeper->coverage);
    if (!queue->process->ended)
        probe_keeper_plan_polls(keeper);
}

static void on_needs_poll(struct process *process, uint64_t since)
{
    probe_keeper_poll(&tracked_of(process)->keeper, since);
}

/* Another process may have compiled what this one ran last. */
static bool awaits_shared_code(const struct process *process)
{
    struct process *other;

    TAILQ_FOREACH (other, &process->set->all, link)
        if (decode_queue_is_behind(&tracked_of(other)->queue, process->ended) &&
            shared_code_is_common(process, other))
            return true;
    return false;
}

static void on_queue_finished(struct decode_queue *queue)
{
    struct tracked *tracked = CONTAINER_OF(queue, struct tracked, queue);

    if (shared_code_is_used(queue->process) && awaits_shared_code(queue->process)) {
        timer_after(&queue->timer, SHARED_CODE_POLL);
        return;
    }
    shared_code_take_doubts(queue->process);
    coverage_publish(&tracked->keeper.coverage);
    process_release(&tracked->process);
    coverage_free(&tracked->keeper.coverage);
    free(tracked);
}

/*
 * The kernel had dropped this many of its events, in all, by the time `until`. `watch` may be NULL.
 */
static void note_drops(struct process_tracker *tracker, struct tracked *tracked, uint32_t dropped,
                       uint64_t until, const struct watch *watch)
{
    struct process *process = &tracked->process;
    struct gap gap = {tracked->last_event, until, 0, UINT64_MAX};
    int32_t count = (int32_t)(dropped - tracked->drops_seen);
    /* Each read of the ring tells of the drops before it, so those are a gap already. */
    uint64_t told = tracker->ring->drained;
    struct watch found;

    if (count <= 0)
        return;
    if (!process->dropped)
        process_log(process, RING_FULL "; raise --ring-size");
    tracked->drops_seen = dropped;
    process->dropped += count;
    if (!watch && kernel_find_watch(tracker->services->kernel, &process->id, &found) == 0)
        watch = &found;
    if (watch) {
        if (watch->drop_time < tracked->keeper.coverage.earlier.until)
            return;
        gap.start = watch->gap_start;
        gap.end = watch->gap_end;
        /* Otherwise the watch already tells of a later run of drops. */
        if (watch->gap_time <= until)
            gap.since = watch->gap_time;
    }
    gap.since = MAX(gap.since, MIN(told, until));
    decode_queue_add_gap(&tracked->queue, &gap, RING_FULL);
    coverage_publish(&tracked->keeper.coverage);
    decode_queue_wake(&tracked->queue);
}

/* `last` is the watch from its exit or exec, or NULL if that event was lost. */
static void end(struct process_tracker *tracker, struct tracked *tracked, uint64_t time,
                const struct watch *last)
{
    if (last)
        note_drops(tracker, tracked, last->dropped, time, last);
    else /* the ring was full, so the events before that one may be lost too */
        process_note_gap(&tracked->process,
                         &(struct gap){tracked->last_event, time, 0, UINT64_MAX});
    kernel_unwatch(tracker->services->kernel, &tracked->process.id);
    process_end(&tracked->process, time);
    probe_keeper_stop(&tracked->keeper);
    decode_queue_wake(&tracked->queue);
}

/* The pid has come to name `id`. */
static void end_earlier_holder(struct process_tracker *tracker, const struct process_id *id,
                               uint64_t time, const struct watch *last)
{
    struct tracked *holder = find(tracker, id->pid);

    if (holder && process_id_before(&holder->process.id, id))
        end(tracker, holder, time,
            last && process_id_equal(&last->process, &holder->process.id) ? last : NULL);
    process_set_note_pid_reuse(tracker->processes, id);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct process_id));
}

void process_tracker_skip(struct process_tracker *tracker, struct already_journalled journalled)
{
    tracker->journalled = journalled;
    tracker->ring->drained = MAX(tracker->ring->drained, journalled.until);
    VECTOR_SORT(&tracker->journalled.ended, compare_ids);
}

static struct turned_away *find_turned_away(const struct process_tracker *tracker, uid_t uid)
{
    VECTOR_FOREACH (user, &tracker->turned_away)
        if (user->uid == uid)
            return user;
    return NULL;
}

/* Behind a stalled job its user's processes pile up, since they cannot be freed as they end. */
static struct tracked *admit(struct process_tracker *tracker, const struct process_id *id,
                             uid_t uid)
{
    struct turned_away *user = find_turned_away(tracker, uid);

    if (VECTOR_SEARCH(&tracker->journalled.ended, id, compare_ids))
        return NULL;
    if (process_set_count_ended(tracker->processes) >= ENDED_MAX &&
        pool_is_stalled(tracker->services->pool, uid)) {
        if (!user) {
            log_message("user %u: too many processes have ended behind one that cannot be read; "
                        "new ones are not served until it can",
                        uid);
            user = VECTOR_PUSH(&tracker->turned_away, (struct turned_away){uid});
        }
        user->time = clock_now();
        tracker->queues.lost++;
        scan_queue_add_all(tracker->services->scans);
        return NULL;
    }

    struct tracked *tracked = add(tracker, id, uid);

    tracked->process.dropped = user && id->start_time <= user->time;
    return tracked;
}

/* NULL if a later holder of the pid is known, or it is not admitted. */
static struct tracked *find_or_admit(struct process_tracker *tracker, const struct process_id *id,
                                     uid_t uid, uint64_t time)
{
    struct tracked *tracked = find(tracker, id->pid);
    struct task_info task;

    if (tracked && process_id_equal(&tracked->process.id, id))
        return tracked;
    if (tracked && process_id_before(id, &tracked->process.id))
        return NULL;
    end_earlier_holder(tracker, id, time, NULL);
    tracked = admit(tracker, id, uid);
    if (tracked && kernel_find_image(tracker->services->kernel, id, &task) == 0)
        probe_keeper_note_task(&tracked->keeper, &task);
    return tracked;
}

static void on_code(struct process_tracker *tracker, const struct event *event)
{
    struct tracked *tracked = find_or_admit(tracker, &event->process, event->uid, event->time);
    struct probed_build *probed = build_set_find(tracker->builds, event->build);

    tracker->events++;
    if (!tracked || !probed)
        return;

    struct loaded_runtime *runtime =
        probe_keeper_load(&tracked->keeper, probed, event->bias, event->time);

    tracked->process.events++;
    process_set_owner(&tracked->process, event->uid);
    note_drops(tracker, tracked, event->dropped, event->time - 1, NULL);
    if (!runtime) {
        decode_queue_lose_event(&tracked->queue, event, "it has loaded too many runtimes");
        scan_queue_add(tracker->services->scans, (pid_t)event->process.pid, event->time);
    } else if (event->type == EVENT_UNTOLD) {
        /* The probe may have fired just before the code was listed. */
        runtime->repeats_rundown |= !(event->site & SITE_DETAIL);
        (event->site & SITE_DETAIL ? loaded_runtime_ask_detail
                                   : loaded_runtime_ask_rundown)(runtime, event->time);
    } else if (loaded_runtime_takes(runtime, event->time)) {
        runtime->seen = MAX(runtime->seen, event->time);
        runtime->has_sent = true;
        decode_queue_add_event(&tracked->queue, runtime, event);
    }
    tracked->last_event = MAX(tracked->last_event, event->time);
    decode_queue_wake(&tracked->queue);
}

static void on_fork(struct process_tracker *tracker, const struct event *event)
{
    const struct process_id *parent_id = (const void *)event->payload;

    end_earlier_holder(tracker, &event->process, event->time, NULL);
    if (!parent_id->pid || find(tracker, event->process.pid))
        return;

    struct tracked *parent = find_image(tracker, parent_id);
    struct tracked *child = admit(tracker, &event->process, event->uid);

    if (child && parent) {
        note_drops(tracker, parent, event->dropped, event->time, NULL);
        decode_queue_add_fork(&parent->queue, &child->queue, event->time);
        decode_queue_wake(&parent->queue);
        probe_keeper_inherit(&child->keeper, &parent->keeper, event->time);
    }
}

static void on_exit_event(struct process_tracker *tracker, const struct event *event)
{
    struct tracked *tracked = find_image(tracker, &event->process);

    if (tracked)
        end(tracker, tracked, event->time, (const void *)event->payload);
    else
        end_earlier_holder(tracker, &event->process, event->time, NULL);
}

static void on_debugger(struct process_tracker *tracker, const struct event *event)
{
    struct tracked *tracked = find_image(tracker, &event->process);
    struct task_info task;

    if (tracked && kernel_find_image(tracker->services->kernel, &event->process, &task) == 0)
        probe_keeper_note_task(&tracked->keeper, &task);
}

static void on_event(struct ring_listener *listener, const struct event *event)
{
    struct process_tracker *tracker = CONTAINER_OF(listener, struct process_tracker, ring_listener);

    if (event->type == EVENT_CODE || event->type == EVENT_UNTOLD)
        on_code(tracker, event);
    else if (event->type == EVENT_FORK)
        on_fork(tracker, event);
    else if (event->type == EVENT_EXEC)
        end_earlier_holder(tracker, &event->process, event->time, (const void *)event->payload);
    else if (event->type == EVENT_EXIT)
        on_exit_event(tracker, event);
    else
        on_debugger(tracker, event);
}

static void on_dropped(struct ring_listener *listener, const struct watch *watch, uint64_t listed)
{
    struct process_tracker *tracker = CONTAINER_OF(listener, struct process_tracker, ring_listener);
    struct tracked *tracked = find_image(tracker, &watch->process);

    if (tracked)
        note_drops(tracker, tracked, watch->dropped, listed, watch);
    else
        scan_queue_add(tracker->services->scans, (pid_t)watch->process.pid, tracker->ring->drained);
}

static struct process_tracker *tracker_of(struct probe_listener *listener)
{
    return CONTAINER_OF(listener, struct process_tracker, probe_listener);
}

static void on_build_loaded(struct probe_listener *listener, const struct sighting *sighting,
                            struct probed_build *probed, uint64_t bias)
{
    struct process_tracker *tracker = tracker_of(listener);
    struct kernel *kernel = tracker->services->kernel;
    const struct task_info *task = &sighting->task;
    struct watch watch;

    /* The last events of an earlier holder of the pid come first. */
    ring_reader_drain(tracker->ring);

    int r = kernel_watch(kernel, &task->process);

    if (error_is_passing(r)) {
        log_error(r, "pid %u: cannot follow it: %m; retrying", task->process.pid);
        scan_queue_add_all(tracker->services->scans);
    }

    struct tracked *tracked =
        r < 0 ? NULL : find_or_admit(tracker, &task->process, task->uid, clock_now());
    struct loaded_runtime *runtime =
        tracked ? probe_keeper_load(&tracked->keeper, probed, bias, sighting->since) : NULL;

    if (!runtime)
        return;
    runtime->seen = clock_now();
    if (sighting->copy_end) {
        probe_keeper_give_up(&tracked->keeper, runtime,
                             "it has moved its runtime's code out of its file");
        probe_keeper_update(&tracked->keeper, sighting->since);
    }
    if (kernel_find_watch(kernel, &task->process, &watch) == 0)
        note_drops(tracker, tracked, watch.dropped, clock_now(), &watch);
}

static void on_scanned(struct probe_listener *listener, const struct process_id *id, uint64_t began)
{
    struct process_tracker *tracker = tracker_of(listener);

    if (!find_image(tracker, id))
        return;
    /* The last events of a runtime that was unloaded come first. */
    ring_reader_drain(tracker->ring);

    struct tracked *tracked = find_image(tracker, id);

    if (tracked)
        probe_keeper_unload(&tracked->keeper, began);
}

static void on_probes_changed(struct probe_listener *listener, pid_t pid, uint64_t since)
{
    struct process_tracker *tracker = tracker_of(listener);
    struct process *process;

    TAILQ_FOREACH (process, &tracker->processes->all, link) {
        if (process->ended || (pid && process->id.pid != (uint32_t)pid))
            continue;
        probe_keeper_follow(&tracked_of(process)->keeper, since);
    }
}

static bool is_user_of(const struct process *process, const struct probed_build *probed)
{
    VECTOR_FOREACH (runtime, &process->runtimes)
        if ((*runtime)->probed == probed)
            return !process->ended;
    return false;
}

static void on_build_retired(struct probe_listener *listener, const struct probed_build *probed,
                             const char *cause)
{
    struct process_tracker *tracker = tracker_of(listener);
    uint64_t now = clock_now();
    struct process *process;

    ring_reader_drain(tracker->ring);
    TAILQ_FOREACH (process, &tracker->processes->all, link) {
        struct decode_queue *queue = &tracked_of(process)->queue;

        if (is_user_of(process, probed) && build_is_supported(probed->build)) {
            decode_queue_add_gap(
                queue,
                &(struct gap){MIN(now, process->proof.unconfirmed_since), now, 0, UINT64_MAX},
                cause);
            decode_queue_wake(queue);
        }
    }
}

/* Ends the processes that have gone without an event. */
static void on_tasks_listed(struct probe_listener *listener, const task_list *tasks,
                            uint64_t listed)
{
    struct process_tracker *tracker = tracker_of(listener);
    struct process *process;
    struct task_info now;

    ring_reader_drain(tracker->ring);
    TAILQ_FOREACH (process, &tracker->processes->all, link) {
        const struct task_info key = {.process = process->id};
        const struct task_info *task = VECTOR_SEARCH(tasks, &key, task_info_compare);

        if (process->ended)
            continue;
        if (task && process_id_equal(&task->process, &process->id)) {
            probe_keeper_note_task(&tracked_of(process)->keeper, task);
            if (tracked_of(process)->last_event < listed && task->tid)
                process_set_owner(process, task->uid);
        } else if (kernel_find_image(tracker->services->kernel, &process->id, &now) == -ESRCH) {
            ring_reader_drain(tracker->ring);
            if (!process->ended)
                end(tracker, tracked_of(process), clock_now(), NULL);
        }
    }
    /* The kernel does not report the exec of a process that it was not watching. */
    VECTOR_FOREACH (task, tasks)
        process_set_note_pid_reuse(tracker->processes, &task->process);
}

static void on_holder_gone(struct probe_listener *listener)
{
    ring_reader_drain(tracker_of(listener)->ring);
}

static pid_t find_oldest_user(struct probe_listener *listener, const struct probed_build *probed)
{
    const struct process *process;

    TAILQ_FOREACH (process, &tracker_of(listener)->processes->all, link)
        if (is_user_of(process, probed))
            return (pid_t)process->id.pid;
    return 0;
}

static void on_demand_changed(struct demand_listener *listener, pid_t pid)
{
    struct process_tracker *tracker =
        CONTAINER_OF(listener, struct process_tracker, demand_listener);
    struct tracked *tracked = pid ? find(tracker, pid) : NULL;

    if (tracked)
        probe_keeper_ask(&tracked->keeper, clock_now());
    if (!pid)
        process_tracker_check_all(tracker, clock_now());
    /* The probes that serve all processes go in with any demand, and come out in a sweep. */
    if (tracker->in_demand != demand_is_any(tracker->services->demand)) {
        tracker->in_demand = !tracker->in_demand;
        process_tracker_check_all(tracker, clock_now());
        scan_queue_add_sweep(tracker->services->scans);
    }
}

/* Only a scan finds a child that was forked before its parent was found. */
static void on_profiler_came(struct demand_listener *listener, pid_t pid)
{
    struct process_tracker *tracker =
        CONTAINER_OF(listener, struct process_tracker, demand_listener);

    if (!pid)
        scan_queue_add_changed(tracker->services->scans);
    else if (!find(tracker, pid))
        scan_queue_add(tracker->services->scans, pid, NEVER);
}

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    struct process_tracker *tracker = CONTAINER_OF(source, struct process_tracker, source);
    struct process *process;

    TAILQ_FOREACH (process, &tracker->processes->all, link) {
        const struct tracked *tracked = tracked_of(process);

        decode_queue_find_oldest(&tracked->queue, oldest);
        pending_take_older(oldest, &(struct pending){tracked->keeper.asked, "checking its probes",
                                                     (pid_t)process->id.pid, process->uid});
    }
}

void process_tracker_check_all(struct process_tracker *tracker, uint64_t since)
{
    struct process *process;

    TAILQ_FOREACH (process, &tracker->processes->all, link)
        probe_keeper_ask(&tracked_of(process)->keeper, since);
}

const struct process *process_tracker_refresh(struct process_tracker *tracker, pid_t pid)
{
    struct tracked *tracked = find(tracker, pid);
    struct task_info task;

    if (!tracked)
        return NULL;
    if (kernel_find_image(tracker->services->kernel, &tracked->process.id, &task) == 0 && task.tid)
        process_set_owner(&tracked->process, task.uid);
    return &tracked->process;
}

void process_tracker_init(struct process_tracker *tracker, struct process_set *processes,
                          const struct build_set *builds, struct ring_reader *ring)
{
    *tracker = (struct process_tracker){
        .services = builds->services,
        .processes = processes,
        .builds = builds,
        .ring = ring,
        .queues = {builds->services, ring, on_queue_progressed, on_queue_finished},
        .ring_listener = {on_event, on_dropped},
        .probe_listener = {on_build_loaded, on_scanned, on_probes_changed, on_build_retired,
                           on_tasks_listed, on_holder_gone, find_oldest_user},
        .demand_listener = {on_demand_changed, on_profiler_came},
        .in_demand = !builds->services->options->on_demand,
        .source = {find_oldest},
    };
    shared_code_init(&tracker->shared_code, processes, on_needs_poll);
}

struct event_totals process_tracker_totals(const struct process_tracker *tracker)
{
    const struct shared *kernel = &tracker->ring->counters;

    return (struct event_totals){tracker->events, kernel->dropped + tracker->queues.lost,
                                 kernel->untracked};
}
