#include "daemon/code_copy.h"

#include <pthread.h>

#include "base/io.h"
#include "daemon/options.h"
#include "journal/code_store.h"

/* Each process has an allowance, since a copy costs a system call and then compression. */
#define ALLOWANCE_MAX (64 * MIB)
#define ALLOWANCE_PER_SECOND (256 * KIB)
#define PIECE_COST_MIN KIB
#define FRAME_BYTES (128 * KIB)
#define SEGMENTS 16

struct wanted {
    uint64_t time, start, size;
};

typedef VECTOR(struct wanted) wanted_list;

/* One for each process. It outlives the process if its job does. */
struct copier {
    struct job job;
    struct process_id id;
    wanted_list noted, taken;
    uint64_t spent, refilled;
    bool busy, orphaned;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct segment segment = {.fd = -1};
static int directory = -1;

int code_copy_start(int state_directory)
{
    directory = open_directory_at(state_directory, CODE_DIRECTORY, 0700);
    return MIN(directory, 0);
}

void code_copy_expire(void)
{
    static uint64_t next;

    pthread_mutex_lock(&lock);
    if (clock_now() >= next || segment.fd < 0) {
        segment_expire(directory, options.code_size / SEGMENTS * (SEGMENTS - 1), options.keep_age);
        next = clock_now() + MINUTE;
    }
    pthread_mutex_unlock(&lock);
}

/* A failure costs only the instructions that `perf annotate` would have shown. */
static void store(struct code_batch *batch)
{
    AUTO_BUFFER struct buffer frame = {};
    bool closed = false;

    code_batch_pack(batch, &frame);
    pthread_mutex_lock(&lock);

    int r = segment.fd >= 0 ? 0
                            : segment_create(directory, clock_now(), false, &segment)
                                  ?: segment_publish(directory, &segment);

    r = r ?: segment_append(&segment, frame.data, frame.size);
    if (r < 0 || segment.position > options.code_size / SEGMENTS ||
        clock_now() - segment.header.created > options.keep_age / SEGMENTS) {
        segment_close(&segment);
        closed = true;
    }
    pthread_mutex_unlock(&lock);
    if (closed)
        code_copy_expire();
}

static void run_copy(struct job *job)
{
    struct copier *copier = CONTAINER_OF(job, struct copier, job);
    CLEANUP(target_close) struct target target = pool_target(&copier->id);
    AUTO_BUFFER struct buffer bytes = {};
    struct code_batch batch = {};

    VECTOR_FOREACH (wanted, &copier->taken) {
        char *room = buffer_reserve(&bytes, wanted->size);

        if (target_read(&target, wanted->start, room, wanted->size) == 0)
            code_batch_add(&batch, &(struct code_piece){wanted->time, wanted->start, wanted->size,
                                                        clock_now(), room});
        if (batch.pieces.size >= FRAME_BYTES)
            store(&batch);
    }
    if (batch.pieces.size)
        store(&batch);
}

static void finish_copy(struct job *job);

static void advance(struct copier *copier)
{
    if (copier->busy)
        return;
    if (copier->orphaned) {
        free(copier->noted.items);
        free(copier);
    } else if (copier->noted.count) {
        copier->taken = copier->noted;
        copier->noted = (wanted_list){};
        copier->job.pending.since = copier->taken.items[0].time;
        copier->busy = true;
        pool_submit(&copier->job);
    }
}

static void finish_copy(struct job *job)
{
    struct copier *copier = CONTAINER_OF(job, struct copier, job);

    free(copier->taken.items);
    copier->busy = false;
    advance(copier);
}

void code_copy_add(struct process *process, const struct range *range)
{
    uint64_t cost = MAX(range->size, PIECE_COST_MIN);

    if (!options.code_size || process->ended || range->size > CODE_PIECE_MAX ||
        range->symbol->class->kind == KIND_INTERPRETED)
        return;
    if (!process->copier) {
        process->copier = NEW(struct copier);
        *process->copier = (struct copier){
            {run_copy, finish_copy, LANE_COPY,
             .pending = {NEVER, "copying its code", (pid_t)process->id.pid, process->uid}},
            process->id,
        };
    }

    struct copier *copier = process->copier;

    if (range->time >= copier->refilled + SECOND) {
        copier->spent -=
            MIN(copier->spent, (range->time - copier->refilled) / SECOND * ALLOWANCE_PER_SECOND);
        copier->refilled = range->time;
    }
    if (copier->spent + cost > ALLOWANCE_MAX ||
        copier->noted.count > ALLOWANCE_MAX / PIECE_COST_MIN)
        return;
    copier->spent += cost;
    VECTOR_PUSH(&copier->noted, (struct wanted){range->time, range->start, range->size});
}

void code_copy_submit(struct process *process)
{
    if (process->copier)
        advance(process->copier);
}

void code_copy_end(struct process *process)
{
    if (!process->copier)
        return;
    process->copier->orphaned = true;
    advance(TAKE(process->copier));
}
