#include "daemon/processes/decode_queue.h"

#include "daemon/processes/rundown.h"

#define BATCH_SIZE (256 * KIB)
#define QUEUE_MAX (64 * MIB)
#define QUEUES_MAX (256 * MIB) /* of all processes; beyond it, each may have QUEUE_ASSURED */
#define QUEUE_ASSURED MIB
#define BACKLOG_TIME_MAX (5 * SECOND)
#define TOO_FAST "its events came faster than they could be decoded"

/* What one job decodes. A gap or a fork comes after its events, and closes it. */
struct event_batch {
    uint64_t since;
    struct buffer events; /* each a queued_event */
    bool closed;
    struct gap gap;
    struct decode_queue *child;
    uint64_t fork_time;
    TAILQ_ENTRY(event_batch) link;
};

struct queued_event {
    struct loaded_runtime *runtime;
    struct event event;
};

struct queue_job {
    struct job job;
    struct decode_queue *queue;
    struct kernel *kernel;
    struct process_id id;
    struct sink sink;

    /* Either it decodes a batch, or it does a rundown. */
    struct event_batch *batch;
    uint64_t cpu_time;
    int read_error;
    struct rundown rundown;
};

static void advance(struct decode_queue *queue);

static size_t queued_size(const struct event *event)
{
    return roundup(sizeof(struct queued_event) + event->size, _Alignof(struct queued_event));
}

static void count_bytes(struct decode_queue *queue, ssize_t change)
{
    queue->queued_bytes += change;
    queue->context->queued_bytes += change;
}

static struct event_batch *open_batch(struct decode_queue *queue, uint64_t since)
{
    struct event_batch *batch = TAILQ_LAST(&queue->batches, event_batch_list);

    if (!batch || batch->closed || batch->child || batch->gap.until ||
        batch->events.size >= BATCH_SIZE) {
        batch = NEW(struct event_batch);
        batch->since = since;
        TAILQ_INSERT_TAIL(&queue->batches, batch, link);
    }
    return batch;
}

static void doubt(struct process *process, uint64_t since, const char *cause)
{
    VECTOR_FOREACH (runtime, &process->runtimes) {
        snprintf((*runtime)->doubt.text, REASON_SIZE, "%s", cause);
        if ((*runtime)->rundown_asked)
            loaded_runtime_ask_rundown(*runtime, since);
    }
}

void decode_queue_add_gap(struct decode_queue *queue, const struct gap *gap, const char *cause)
{
    struct event_batch *batch = TAILQ_LAST(&queue->batches, event_batch_list);

    if (batch && batch->gap.until && !batch->child)
        batch->gap = (struct gap){batch->gap.since, MAX(batch->gap.until, gap->until),
                                  MIN(batch->gap.start, gap->start), MAX(batch->gap.end, gap->end)};
    else
        open_batch(queue, gap->since)->gap = *gap;
    doubt(queue->process, gap->since, cause);
}

void decode_queue_lose_event(struct decode_queue *queue, const struct event *event,
                             const char *cause)
{
    if (!queue->process->dropped++)
        process_log(queue->process, "%s", cause);
    queue->context->lost++;
    decode_queue_add_gap(queue, &(struct gap){event->time, event->time, 0, UINT64_MAX}, cause);
}

void decode_queue_add_event(struct decode_queue *queue, struct loaded_runtime *runtime,
                            const struct event *event)
{
    size_t size = queued_size(event);

    if (queue->queued_bytes >
        (queue->context->queued_bytes > QUEUES_MAX ? QUEUE_ASSURED : QUEUE_MAX)) {
        decode_queue_lose_event(queue, event, TOO_FAST);
        return;
    }

    struct buffer *events = &open_batch(queue, event->time)->events;
    struct queued_event *queued = (void *)buffer_reserve(events, size);

    queued->runtime = runtime;
    memcpy(&queued->event, event, sizeof(*event) + event->size);
    events->size += size;
    count_bytes(queue, (ssize_t)size);
}

void decode_queue_add_break(struct decode_queue *queue)
{
    if (!TAILQ_EMPTY(&queue->batches))
        TAILQ_LAST(&queue->batches, event_batch_list)->closed = true;
}

void decode_queue_add_fork(struct decode_queue *parent, struct decode_queue *child, uint64_t time)
{
    struct event_batch *batch = open_batch(parent, time);

    batch->child = child;
    batch->fork_time = time;
    child->awaiting_parent = true;
    process_set_command(child->process, parent->process->command);
}

/*
 * A rundown can read code that is not yet installed, and so has no tier, after its event gave one.
 */
static bool knows_less(const struct process *process, const struct record *found)
{
    const struct range *known = table_find(&process->table, found->start);

    return found->symbol && !found->symbol->class->tier[0] && found->symbol->method_id && known &&
           known->symbol->class->tier[0] && !(known->flags & RECORD_FREED) &&
           known->start == found->start && known->size == found->size &&
           known->symbol->method_id == found->symbol->method_id;
}

/* Applies what a rundown had found by `time`. */
static void merge_found(struct decode_queue *queue, uint64_t time)
{
    record_list *found = &queue->found;

    while (queue->found_merged < found->count && found->items[queue->found_merged].time <= time) {
        const struct record *record = &found->items[queue->found_merged++];

        if (!knows_less(queue->process, record))
            process_apply(queue->process, record);
    }
    if (found->count && queue->found_merged == found->count) {
        record_list_free(found);
        queue->found_merged = 0;
    }
}

static void apply(struct decode_queue *queue, const struct record *record)
{
    merge_found(queue, record->time);
    process_apply(queue->process, record);
}

/* Carries out what follows the batch's events, and frees it. */
static void close_batch(struct decode_queue *queue, struct event_batch *batch)
{
    const struct gap *gap = &batch->gap;
    struct decode_queue *child = batch->child;

    if (gap->until && gap->start < gap->end) {
        /* A rundown can no longer withdraw these names from the time when they came into doubt. */
        struct record record = {.op = RECORD_WITHDRAW,
                                .time = MIN(gap->since, queue->process->proof.unconfirmed_since),
                                .start = gap->start,
                                .size = gap->end - gap->start};

        apply(queue, &record);
        record.time = gap->until;
        apply(queue, &record);
        process_note_gap(queue->process, gap);
    }
    if (child) {
        merge_found(queue, batch->fork_time);
        process_inherit(child->process, queue->process);
        if (queue->shed_time > batch->fork_time) {
            child->shed_time = queue->shed_time;
            doubt(child->process, batch->fork_time, TOO_FAST);
        }
        child->awaiting_parent = false;
        queue->context->progressed(child);
        decode_queue_wake(child);
    }
    count_bytes(queue, -(ssize_t)batch->events.size);
    buffer_free(&batch->events);
    free(batch);
}

static void end_job(struct queue_job *work)
{
    struct decode_queue *queue = work->queue;
    struct process *process = queue->process;

    if (work->sink.refused && !process->refused)
        process_log(process, "its symbols have reached their limit; raise --process-memory or "
                             "--total-memory");
    process->skipped += work->sink.skipped;
    process->refused += work->sink.refused;
    VECTOR_FOREACH (runtime, &process->runtimes)
        (*runtime)->note = (*runtime)->instance.note;
    record_list_free(&work->sink.records);
    free(work);
    queue->busy = false;
    queue->context->progressed(queue);
    advance(queue);
}

static void run_decode(struct job *job)
{
    struct queue_job *work = CONTAINER_OF(job, struct queue_job, job);
    CLEANUP(target_close) struct target target = kernel_target(work->kernel, &work->id);
    const struct buffer *events = &work->batch->events;
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);

    for (size_t at = 0; at < events->size;) {
        const struct queued_event *queued = (const void *)(events->data + at);
        struct instance *instance = &queued->runtime->instance;

        instance->target = &target;
        work->sink.time = queued->event.time;
        instance->build->runtime->decode(instance, &queued->event, &work->sink);
        instance->target = NULL;
        at += queued_size(&queued->event);
    }
    work->read_error = target.error;
    work->cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
}

/* Each batch's events become a gap in their own place, since a fork may lie between batches. */
static void shed_events(struct decode_queue *queue)
{
    struct event_batch *batch;

    queue->shed_time = clock_now();
    TAILQ_FOREACH (batch, &queue->batches, link) {
        AUTO_BUFFER struct buffer events = batch->events;

        batch->events = (struct buffer){};
        count_bytes(queue, -(ssize_t)events.size);
        for (size_t at = 0; at < events.size;) {
            const struct event *event = &((const struct queued_event *)(events.data + at))->event;

            batch->gap =
                (struct gap){batch->since, MAX(batch->gap.until, event->time), 0, UINT64_MAX};
            decode_queue_lose_event(queue, event, TOO_FAST);
            at += queued_size(event);
        }
    }
}

static void finish_decode(struct job *job)
{
    struct queue_job *work = CONTAINER_OF(job, struct queue_job, job);
    struct decode_queue *queue = work->queue;

    VECTOR_FOREACH (record, &work->sink.records)
        apply(queue, record);
    if (error_is_passing(work->read_error)) {
        process_log(queue->process, "cannot read it: %s", strerror(-work->read_error));
        doubt(queue->process, work->batch->since, "some of its names could not be read");
    }
    close_batch(queue, work->batch);
    queue->backlog_time += work->cpu_time;
    if (queue->backlog_time > BACKLOG_TIME_MAX)
        shed_events(queue);
    if (!queue->queued_bytes)
        queue->backlog_time = 0;
    end_job(work);
}

static void run_rundown(struct job *job)
{
    struct queue_job *work = CONTAINER_OF(job, struct queue_job, job);
    CLEANUP(target_close) struct target target = kernel_target(work->kernel, &work->id);

    rundown_run(&work->rundown, &target, &work->sink);
}

static void finish_rundown(struct job *job)
{
    struct queue_job *work = CONTAINER_OF(job, struct queue_job, job);
    struct decode_queue *queue = work->queue;

    queue->found = work->sink.records;
    queue->found_since = job->pending.since;
    work->sink.records = (record_list){};
    rundown_conclude(&work->rundown, queue->process, &queue->found);
    /* All events from before the rundown's end have to be in the queue for the merge. */
    ring_reader_drain(queue->context->ring);
    end_job(work);
}

static void submit(struct decode_queue *queue, struct queue_job plan)
{
    struct queue_job *work = NEW(struct queue_job);
    struct process *process = queue->process;
    size_t room = process_make_room(process);

    *work = plan;
    work->job.pending.pid = (pid_t)process->id.pid;
    work->job.pending.uid = process->uid;
    work->queue = queue;
    work->kernel = queue->context->services->kernel;
    work->id = process->id;
    /* Most of what a confirming rundown finds is in the table already, and takes no more room. */
    work->sink.bytes_max = room + (work->rundown.confirms ? 2 * process->table.bytes : 0);
    /* Debug data must not take the room of names. */
    if (process->detailed && room > process->table.bytes)
        work->sink.debug_bytes_max = (room - process->table.bytes) / 2;
    queue->busy = true;
    queue->busy_since = work->job.pending.since;
    pool_submit(queue->context->services->pool, &work->job);
}

/* The first batch that has events, once those before it are dealt with. */
static struct event_batch *next_batch(struct decode_queue *queue)
{
    struct event_batch *batch;

    while ((batch = TAILQ_FIRST(&queue->batches)) && !batch->events.size) {
        TAILQ_REMOVE(&queue->batches, batch, link);
        close_batch(queue, batch);
    }
    merge_found(queue, batch ? batch->since - 1 : NEVER);
    return batch;
}

/*
 * A rundown goes ahead of the events that came after it was asked for, unless it has to rest. One
 * that confirms always goes ahead of them, since they might move a name that is stale.
 */
static bool goes_first(const struct rundown *rundown, const struct event_batch *batch)
{
    const struct loaded_runtime *runtime = rundown->runtime;

    if (rundown->confirms && runtime->probed_since)
        return !batch || batch->since >= runtime->probed_since;
    if (clock_now() < runtime->next_rundown)
        return !batch;
    return !batch || batch->since > (rundown->confirms ? runtime->rundown_asked : rundown->since);
}

static void advance(struct decode_queue *queue)
{
    if (queue->busy || queue->awaiting_parent)
        return;

    struct event_batch *batch = next_batch(queue);

    if (!batch)
        process_drop_unmapped(queue->process);
    process_note_batch_applied(queue->process);

    struct rundown rundown = rundown_next(queue->process);

    if (rundown.runtime && !queue->found.count && goes_first(&rundown, batch)) {
        if (clock_now() < rundown.runtime->next_rundown) {
            timer_at(&queue->timer, rundown.runtime->next_rundown);
            return;
        }
        rundown_prepare(&rundown, queue->process);
        submit(queue, (struct queue_job){.job = {run_rundown, finish_rundown, LANE_RUNDOWN,
                                                 .pending = {rundown.since, "listing its code"}},
                                         .rundown = rundown});
    } else if (batch) {
        TAILQ_REMOVE(&queue->batches, batch, link);
        submit(queue, (struct queue_job){.job = {run_decode, finish_decode, LANE_DECODE,
                                                 .pending = {batch->since, "decoding its events"}},
                                         .batch = batch});
    } else if (queue->process->ended) {
        timer_cancel(&queue->timer);
        queue->context->finished(queue);
    }
}

static void on_timer(struct timer *timer)
{
    advance(CONTAINER_OF(timer, struct decode_queue, timer));
}

void decode_queue_init(struct decode_queue *queue, struct decode_context *context,
                       struct process *process)
{
    *queue = (struct decode_queue){context, process, {context->services->loop, on_timer}};
    TAILQ_INIT(&queue->batches);
}

void decode_queue_wake(struct decode_queue *queue)
{
    timer_at(&queue->timer, 0);
}

bool decode_queue_is_behind(const struct decode_queue *queue, uint64_t time)
{
    const struct event_batch *batch = TAILQ_FIRST(&queue->batches);

    return (queue->busy && queue->busy_since < time) || (batch && batch->since < time);
}

void decode_queue_find_oldest(const struct decode_queue *queue, struct pending *oldest)
{
    const struct process *process = queue->process;
    const struct event_batch *batch = TAILQ_FIRST(&queue->batches);
    struct pending pending = {batch ? batch->since : NEVER, "decoding its events",
                              (pid_t)process->id.pid, process->uid};

    /* What a rundown found belongs to whichever `sync` was waiting for that rundown. */
    if (queue->found.count)
        pending.since = MIN(pending.since, queue->found_since);
    if (process->ended)
        pending.since = MIN(pending.since, process->ended);
    VECTOR_FOREACH (runtime, &process->runtimes)
        pending.since =
            MIN(pending.since, MIN((*runtime)->rundown_since, (*runtime)->detail_since));
    pending_take_older(oldest, &pending);
}
