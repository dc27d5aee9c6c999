#include "daemon/processes/process_tracker.h"

#define ENDED_MAX 4096
#define RING_FULL "events were dropped because the ring was full"

struct tracked {
    struct process process;
    struct decode_queue queue;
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

struct process *process_tracker_add(struct process_tracker *tracker, const struct process_id *id,
                                    uid_t uid)
{
    struct tracked *tracked = NEW(struct tracked);

    tracked->last_event = id->start_time;
    decode_queue_init(&tracked->queue, &tracker->queues, &tracked->process);
    process_begin(&tracked->process, tracker->processes, id, uid);
    return &tracked->process;
}

static void on_queue_finished(struct decode_queue *queue)
{
    process_release(queue->process);
    free(CONTAINER_OF(queue, struct tracked, queue));
}

/* The kernel had dropped this many of its events, in all, by the time `until`. */
static void note_drops(struct process_tracker *tracker, struct tracked *tracked, uint32_t dropped,
                       uint64_t until)
{
    struct process *process = &tracked->process;
    struct gap gap = {tracked->last_event, until, 0, UINT64_MAX};
    int32_t count = (int32_t)(dropped - tracked->drops_seen);
    /* A run of drops goes on until an event gets through, but its earlier part is a gap already. */
    uint64_t told = tracked->drops_seen ? tracker->ring->drained : tracker->journalled.until;
    struct watch watch;

    if (count <= 0)
        return;
    if (!process->dropped)
        process_log(process, RING_FULL "; raise --ring-size");
    tracked->drops_seen = dropped;
    process->dropped += count;
    if (kernel_find_watch(tracker->services->kernel, &process->id, &watch) == 0) {
        if (watch.drop_time < tracker->journalled.until)
            return;
        gap.start = watch.gap_start;
        gap.end = watch.gap_end;
        /* Otherwise the watch already tells of a later run of drops. */
        if (watch.gap_time <= until)
            gap.since = watch.gap_time;
    }
    gap.since = MAX(gap.since, MIN(told, until));
    decode_queue_add_gap(&tracked->queue, &gap, RING_FULL);
    decode_queue_wake(&tracked->queue);
}

static void end(struct process_tracker *tracker, struct tracked *tracked, uint64_t time)
{
    struct kernel *kernel = tracker->services->kernel;
    struct watch watch;

    if (kernel_find_watch(kernel, &tracked->process.id, &watch) == 0) {
        note_drops(tracker, tracked, watch.dropped, time);
        kernel_unwatch(kernel, &tracked->process.id);
    }
    process_end(&tracked->process, time);
    decode_queue_wake(&tracked->queue);
}

/* The pid has come to name `id`. */
static void end_earlier_holder(struct process_tracker *tracker, const struct process_id *id,
                               uint64_t time)
{
    struct tracked *holder = find(tracker, id->pid);

    if (holder && process_id_before(&holder->process.id, id))
        end(tracker, holder, time);
    process_set_note_pid_reuse(tracker->processes, id);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct process_id));
}

void process_tracker_skip(struct process_tracker *tracker, struct already_journalled journalled)
{
    tracker->journalled = journalled;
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

    struct process *process = process_tracker_add(tracker, id, uid);

    process->dropped = user && id->start_time <= user->time;
    return tracked_of(process);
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
    end_earlier_holder(tracker, id, time);
    tracked = admit(tracker, id, uid);
    if (tracked && kernel_find_task(tracker->services->kernel, (pid_t)id->pid, &task) == 0 &&
        process_id_equal(&task.process, id))
        process_set_command(&tracked->process, task.comm);
    return tracked;
}

static void on_code(struct process_tracker *tracker, const struct event *event)
{
    struct tracked *tracked = find_or_admit(tracker, &event->process, event->uid, event->time);
    struct probed_build *probed = build_set_find(tracker->builds, event->build);

    tracker->events++;
    if (!tracked || !probed)
        return;

    struct loaded_runtime *runtime = process_load_runtime(&tracked->process, probed, event->bias);

    tracked->process.events++;
    process_set_owner(&tracked->process, event->uid);
    if (runtime && !runtime->rundown_asked)
        loaded_runtime_ask_rundown(runtime, event->time);
    note_drops(tracker, tracked, event->dropped, event->time - 1);
    if (runtime)
        decode_queue_add_event(&tracked->queue, runtime, event);
    else
        decode_queue_lose_event(&tracked->queue, event, "it has loaded too many runtimes");
    tracked->last_event = event->time;
    decode_queue_wake(&tracked->queue);
}

static void on_fork(struct process_tracker *tracker, const struct event *event)
{
    const struct services *services = tracker->services;
    const struct process_id *parent_id = (const void *)event->payload;

    end_earlier_holder(tracker, &event->process, event->time);
    if (!parent_id->pid || find(tracker, event->process.pid))
        return;

    struct tracked *parent = find(tracker, parent_id->pid);
    struct tracked *child = admit(tracker, &event->process, event->uid);
    struct watch watch;

    if (!child)
        return;
    if (parent && process_id_equal(&parent->process.id, parent_id)) {
        if (tracker->ring->counters.dropped &&
            kernel_find_watch(services->kernel, parent_id, &watch) == 0 && watch.dropping &&
            watch.gap_time <= event->time)
            note_drops(tracker, parent, watch.dropped, event->time);
        decode_queue_add_fork(&parent->queue, &child->queue, event->time);
        decode_queue_wake(&parent->queue);
    }
    /* A probe with a pid filter does not follow a fork. */
    if (services->options->kernel.pids.count)
        scan_queue_add(services->scans, (pid_t)event->process.pid, event->time);
}

static void on_exit_event(struct process_tracker *tracker, const struct event *event)
{
    struct tracked *tracked = find(tracker, event->process.pid);

    if (tracked && !process_id_before(&event->process, &tracked->process.id))
        end(tracker, tracked, event->time);
    else
        kernel_unwatch(tracker->services->kernel, &event->process);
}

static void on_event(struct ring_listener *listener, const struct event *event)
{
    struct process_tracker *tracker = CONTAINER_OF(listener, struct process_tracker, ring_listener);

    if (event->type == EVENT_CODE)
        on_code(tracker, event);
    else if (event->type == EVENT_FORK)
        on_fork(tracker, event);
    else if (event->type == EVENT_EXEC)
        end_earlier_holder(tracker, &event->process, event->time);
    else
        on_exit_event(tracker, event);
}

static void on_dropped(struct ring_listener *listener, const struct watch *watch, uint64_t listed)
{
    struct process_tracker *tracker = CONTAINER_OF(listener, struct process_tracker, ring_listener);
    struct tracked *tracked = find(tracker, watch->process.pid);

    if (tracked && process_id_equal(&tracked->process.id, &watch->process))
        note_drops(tracker, tracked, watch->dropped, listed);
    else
        scan_queue_add(tracker->services->scans, (pid_t)watch->process.pid, listed);
}

static struct process_tracker *tracker_of(struct probe_listener *listener)
{
    return CONTAINER_OF(listener, struct process_tracker, probe_listener);
}

static void on_build_loaded(struct probe_listener *listener, const struct sighting *sighting,
                            struct probed_build *probed, uint64_t bias, uint64_t attached)
{
    struct process_tracker *tracker = tracker_of(listener);
    struct kernel *kernel = tracker->services->kernel;
    const struct task_info *task = &sighting->task;
    struct watch watch;

    /* The last events of an earlier holder of the pid come first. */
    ring_reader_drain(tracker->ring);
    if (kernel_watch(kernel, &task->process) < 0)
        return;

    struct tracked *tracked = find_or_admit(tracker, &task->process, task->uid, clock_now());
    struct process *process = tracked ? &tracked->process : NULL;
    struct loaded_runtime *runtime = process ? process_load_runtime(process, probed, bias) : NULL;

    if (!runtime)
        return;
    process_set_command(process, task->comm);
    if (runtime->rundown_asked <= attached)
        loaded_runtime_ask_rundown(runtime, sighting->since);
    if (kernel_find_watch(kernel, &process->id, &watch) == 0 &&
        ((watch.dropping && !process->events) || watch.drop_time < tracker->journalled.until))
        note_drops(tracker, tracked, watch.dropped, clock_now());
    if (build_is_supported(probed->build) && !probed->build->runtime->rundown) {
        if (process->id.start_time < attached)
            reason_set(&runtime->doubt,
                       "it is older than its probes, and keeps no list of its code");
        else if (process->dropped && !runtime->doubt.text[0])
            reason_set(&runtime->doubt, "some of its events were lost");
    }
    decode_queue_wake(&tracked->queue);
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
            decode_queue_add_gap(queue, &(struct gap){now, now, 0, UINT64_MAX}, cause);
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

    ring_reader_drain(tracker->ring);
    TAILQ_FOREACH (process, &tracker->processes->all, link) {
        const struct task_info key = {.process = process->id};
        const struct task_info *task = VECTOR_SEARCH(tasks, &key, task_info_compare);

        if (process->ended)
            continue;
        if (task && process_id_equal(&task->process, &process->id)) {
            process_set_command(process, task->comm);
            if (tracked_of(process)->last_event < listed)
                process_set_owner(process, task->uid);
        } else if (!kernel_is_current(tracker->services->kernel, &process->id)) {
            ring_reader_drain(tracker->ring);
            if (!process->ended)
                end(tracker, tracked_of(process), clock_now());
        }
    }
}

static pid_t find_oldest_user(struct probe_listener *listener, const struct probed_build *probed)
{
    const struct process *process;

    TAILQ_FOREACH (process, &tracker_of(listener)->processes->all, link)
        if (is_user_of(process, probed))
            return (pid_t)process->id.pid;
    return 0;
}

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    struct process_tracker *tracker = CONTAINER_OF(source, struct process_tracker, source);
    struct process *process;

    TAILQ_FOREACH (process, &tracker->processes->all, link)
        decode_queue_find_oldest(&tracked_of(process)->queue, oldest);
}

void process_tracker_init(struct process_tracker *tracker, struct process_set *processes,
                          const struct build_set *builds, struct ring_reader *ring)
{
    *tracker = (struct process_tracker){
        .services = builds->services,
        .processes = processes,
        .builds = builds,
        .ring = ring,
        .queues = {builds->services, ring, on_queue_finished},
        .ring_listener = {on_event, on_dropped},
        .probe_listener = {on_build_loaded, on_build_retired, on_tasks_listed, find_oldest_user},
        .source = {find_oldest},
    };
}

struct event_totals process_tracker_totals(const struct process_tracker *tracker)
{
    const struct shared *kernel = &tracker->ring->counters;

    return (struct event_totals){tracker->events, kernel->dropped + tracker->queues.lost,
                                 kernel->untracked};
}
