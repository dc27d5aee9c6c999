#include "daemon/outputs/code_copier.h"

#include <zlib.h>

#include "base/hash.h"
#include "base/io.h"
#include "journal/code_store.h"

/* Each process has an allowance, since a copy costs a system call and then compression. */
#define ALLOWANCE_MAX (256 * MIB)
#define ALLOWANCE_PER_SECOND (256 * KIB)
#define PIECE_COST_MIN KIB
#define FRAME_BYTES (128 * KIB)
#define SEGMENTS 16 /* a segment has this part of the size that is kept, and of the age */
#define EXPIRY_INTERVAL MINUTE
/* Some stubs are reported as an empty block, and written later. So they are looked at again. */
#define BLOCK_SIZE_MIN 512
#define REVISIT_MIN (25 * MILLISECOND)
#define REVISIT_MAX (2 * SECOND)
#define REVISIT_SIZE_MAX (2 * CODE_PIECE_MAX)

struct wanted {
    uint64_t time, start, size;
    bool is_block;
};

/* The last copy of a block of stubs. */
struct copied_block {
    uint64_t start, time;
    uint32_t checksum;
    UT_hash_handle hh;
};

typedef VECTOR(struct wanted) wanted_list;

/* It outlives its process if its job does. */
struct process_copier {
    struct job job;
    struct code_copier *copier;
    const struct process *process; /* NULL once it has ended */
    struct process_id id;
    wanted_list noted, taken; /* for the next job, and by the one under way */
    uint64_t spent, refilled;
    struct copied_block *blocks; /* the job's */
    struct timer revisit;
    uint64_t revisit_pause, revisited_cpu_time;
    bool busy;
    UT_hash_handle hh;
};

/* With the lock held. */
static void expire(struct code_copier *copier)
{
    const struct options *options = copier->services->options;

    segment_expire(copier->directory, options->code_size / SEGMENTS * (SEGMENTS - 1),
                   options->keep_age);
}

/* A failure costs only the instructions that `perf annotate` would have shown. */
static void store(struct code_copier *copier, struct code_batch *batch)
{
    const struct options *options = copier->services->options;
    struct segment *segment = &copier->segment;
    AUTO_BUFFER struct buffer frame = {};
    int r = 0;

    code_batch_pack(batch, &frame);
    pthread_mutex_lock(&copier->lock);
    if (segment->fd < 0)
        r = segment_create(copier->directory, clock_now(), false, segment)
                ?: segment_publish(copier->directory, segment);
    r = r ?: segment_append(segment, frame.data, frame.size);
    if (r < 0 || segment->position > options->code_size / SEGMENTS ||
        clock_now() - segment->header.created > options->keep_age / SEGMENTS) {
        segment_close(segment);
        expire(copier);
    }
    pthread_mutex_unlock(&copier->lock);
}

static bool has_changed(struct process_copier *work, const struct wanted *wanted, const void *bytes)
{
    uint32_t checksum = crc32(0, bytes, wanted->size);
    struct copied_block *block;

    HASH_FIND(hh, work->blocks, &wanted->start, sizeof(wanted->start), block);
    if (!block) {
        block = NEW(struct copied_block);
        block->start = wanted->start;
        HASH_ADD(hh, work->blocks, start, sizeof(block->start), block);
    }
    if (block->time == wanted->time && block->checksum == checksum)
        return false;
    block->time = wanted->time;
    block->checksum = checksum;
    return true;
}

static void forget_blocks(struct process_copier *work)
{
    HASH_FREE(work->blocks, block);
}

static void run_copy(struct job *job)
{
    struct process_copier *work = CONTAINER_OF(job, struct process_copier, job);
    CLEANUP(target_close)
    struct target target = kernel_target(work->copier->services->kernel, &work->id);
    AUTO_BUFFER struct buffer bytes = {};
    struct code_batch batch = {};

    target_cache(&target, true);
    VECTOR_FOREACH (wanted, &work->taken) {
        char *room = buffer_reserve(&bytes, wanted->size);

        if (target_read(&target, wanted->start, room, wanted->size) == 0 &&
            (!wanted->is_block || has_changed(work, wanted, room)))
            code_batch_add(&batch, &(struct code_piece){wanted->time, wanted->start, wanted->size,
                                                        clock_now(), room});
        if (batch.pieces.size >= FRAME_BYTES)
            store(work->copier, &batch);
    }
    if (batch.pieces.size)
        store(work->copier, &batch);
}

static void advance(struct process_copier *work)
{
    if (work->busy)
        return;
    if (!work->process) {
        timer_cancel(&work->revisit);
        forget_blocks(work);
        free(work->noted.items);
        free(work);
    } else if (work->noted.count) {
        work->taken = work->noted;
        work->noted = (wanted_list){};
        work->job.pending.since = work->taken.items[0].time;
        work->busy = true;
        pool_submit(work->copier->services->pool, &work->job);
    }
}

static void finish_copy(struct job *job)
{
    struct process_copier *work = CONTAINER_OF(job, struct process_copier, job);

    free(work->taken.items);
    work->busy = false;
    advance(work);
}

static struct process_copier *find(struct process_observer *observer, const struct process *process)
{
    struct process_copier *work;

    HASH_FIND_PTR(CONTAINER_OF(observer, struct code_copier, observer)->processes, &process, work);
    return work;
}

static struct wanted wanted_of(const struct range *range)
{
    return (struct wanted){range->time, range->start, range->size,
                           range->symbol->class->kind == KIND_STUB &&
                               range->size >= BLOCK_SIZE_MIN};
}

static void on_revisit(struct timer *timer)
{
    struct process_copier *work = CONTAINER_OF(timer, struct process_copier, revisit);
    const struct process *process = work->process;
    uint64_t cpu_time = kernel_cpu_time(work->copier->services->kernel, (pid_t)work->id.pid),
             size = 0;

    if (!process || !process->detailed) {
        if (!work->busy)
            forget_blocks(work); /* the store may have let them go by the next time */
        return;
    }
    if (cpu_time != work->revisited_cpu_time && !work->busy) {
        work->revisited_cpu_time = cpu_time;
        TABLE_FOREACH (range, &process->table)
            if (wanted_of(range).is_block && !(range->flags & RECORD_FREED) &&
                (size += range->size) <= REVISIT_SIZE_MAX)
                VECTOR_PUSH(&work->noted, wanted_of(range));
        advance(work);
    }
    work->revisit_pause = MIN(2 * work->revisit_pause, REVISIT_MAX);
    timer_after(timer, work->revisit_pause);
}

static struct process_copier *add(struct process_observer *observer, const struct process *process)
{
    struct code_copier *copier = CONTAINER_OF(observer, struct code_copier, observer);
    struct process_copier *work = NEW(struct process_copier);

    *work = (struct process_copier){
        .job = {run_copy, finish_copy, LANE_COPY,
                .pending = {NEVER, "copying its code", (pid_t)process->id.pid, process->uid}},
        .copier = copier,
        .process = process,
        .id = process->id,
        .revisit = {copier->services->loop, on_revisit},
        .revisit_pause = REVISIT_MIN,
    };
    HASH_ADD_PTR(copier->processes, process, work);
    return work;
}

static bool spend_allowance(struct process_copier *work, const struct range *range)
{
    uint64_t cost = MAX(range->size, PIECE_COST_MIN);

    if (range->time >= work->refilled + SECOND) {
        work->spent -=
            MIN(work->spent, (range->time - work->refilled) / SECOND * ALLOWANCE_PER_SECOND);
        work->refilled = range->time;
    }
    if (work->spent + cost > ALLOWANCE_MAX || work->noted.count > ALLOWANCE_MAX / PIECE_COST_MIN)
        return false;
    work->spent += cost;
    return true;
}

static void note(struct process_copier *work, const struct range *range)
{
    if (range->size <= CODE_PIECE_MAX && range->symbol->class->kind != KIND_INTERPRETED &&
        !(range->flags & RECORD_FREED) && spend_allowance(work, range))
        VECTOR_PUSH(&work->noted, wanted_of(range));
    if (wanted_of(range).is_block)
        timer_after(&work->revisit, work->revisit_pause);
}

static void on_applied(struct process_observer *observer, const struct process *process,
                       const struct record *record, enum table_change change)
{
    if (!process->detailed || change == TABLE_UNCHANGED || record->op > RECORD_MOVE ||
        process->ended)
        return;

    const struct range *range = table_find(&process->table, record->start);

    if (range && range->time == record->time)
        note(find(observer, process) ?: add(observer, process), range);
}

static void on_detail_began(struct process_observer *observer, const struct process *process)
{
    struct process_copier *work = find(observer, process) ?: add(observer, process);

    work->spent = work->noted.count = 0;
    TABLE_FOREACH (range, &process->table)
        note(work, range);
    advance(work);
}

static void on_batch_applied(struct process_observer *observer, const struct process *process)
{
    struct process_copier *work = find(observer, process);

    if (work)
        advance(work);
}

static void on_ended(struct process_observer *observer, const struct process *process)
{
    struct process_copier *work = find(observer, process);

    if (!work)
        return;
    HASH_DEL(work->copier->processes, work);
    work->process = NULL;
    advance(work);
}

static void run_expiry(struct job *job)
{
    struct code_copier *copier = CONTAINER_OF(job, struct code_copier, expiry);

    pthread_mutex_lock(&copier->lock);
    expire(copier);
    pthread_mutex_unlock(&copier->lock);
}

static void finish_expiry(struct job *job)
{
    timer_after(&CONTAINER_OF(job, struct code_copier, expiry)->expiry_timer, EXPIRY_INTERVAL);
}

static void on_expiry_timer(struct timer *timer)
{
    struct code_copier *copier = CONTAINER_OF(timer, struct code_copier, expiry_timer);

    copier->expiry.pending.since = clock_now();
    pool_submit(copier->services->pool, &copier->expiry);
}

int code_copier_start(struct code_copier *copier, const struct services *services,
                      struct process_set *processes, int state_directory)
{
    *copier = (struct code_copier){
        .services = services,
        .observer = {.applied = on_applied,
                     .batch_applied = on_batch_applied,
                     .detail_began = on_detail_began,
                     .ended = on_ended},
        .expiry_timer = {services->loop, on_expiry_timer},
        .expiry = {run_expiry, finish_expiry, LANE_JOURNAL,
                   .pending = {NEVER, "removing old copies of code", getpid()}},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .directory = open_directory_at(state_directory, CODE_DIRECTORY, 0700),
        .segment.fd = -1,
    };
    if (copier->directory < 0)
        return copier->directory;
    if (services->options->code_size)
        process_set_observe(processes, &copier->observer);
    on_expiry_timer(&copier->expiry_timer);
    return 0;
}
