#include "daemon/pool.h"

#define THREADS_MAX 64
/* Beyond that, so that stalled reads of targets cannot hold up the journal or a detach. */
#define THREADS_RESERVED 32
#define STALL_TIME SECOND
#define STALLS_MAX 4 /* of one user in one lane */

static const struct {
    unsigned width;
    enum watermark_level holds_back;
    bool has_reserve;
} lanes[LANES] = {
    [LANE_DECODE] = {2, WATERMARK_APPLIED},
    [LANE_MAP] = {2, WATERMARK_WRITTEN},
    [LANE_INHERITED_MAP] = {1, WATERMARK_WRITTEN},
    [LANE_CHECK] = {2, WATERMARK_APPLIED},
    [LANE_DISCOVER] = {4, WATERMARK_APPLIED},
    [LANE_RUNDOWN] = {2, WATERMARK_APPLIED},
    [LANE_DETACH] = {8, WATERMARK_APPLIED, .has_reserve = true},
    [LANE_JOURNAL] = {1, WATERMARK_WRITTEN, .has_reserve = true},
    [LANE_COPY] = {1, WATERMARK_WRITTEN},
};

static bool has_idle_thread(struct pool *pool, enum lane lane)
{
    return pool->busy_threads < THREADS_MAX + (lanes[lane].has_reserve ? THREADS_RESERVED : 0) &&
           worker_threads_reserve(pool->threads, pool->busy_threads + 1);
}

static void start(struct pool *pool, struct job *job, uint64_t now)
{
    TAILQ_REMOVE(&pool->waiting[job->lane], job, lane_link);
    TAILQ_INSERT_TAIL(&pool->running[job->lane], job, lane_link);
    job->started = now;
    pool->busy_threads++;
    worker_threads_run(pool->threads, job);
}

static void fill_lane(struct pool *pool, enum lane lane, uint64_t now)
{
    for (struct job *job = TAILQ_FIRST(&pool->waiting[lane]), *next, *other; job; job = next) {
        unsigned active = 0, stalled = 0;

        next = TAILQ_NEXT(job, lane_link);
        TAILQ_FOREACH (other, &pool->running[lane], lane_link) {
            if (now - other->started < STALL_TIME)
                active++;
            else if (other->pending.uid == job->pending.uid)
                stalled++;
        }
        if (active >= lanes[lane].width || !has_idle_thread(pool, lane))
            return;
        if (stalled < STALLS_MAX)
            start(pool, job, now);
    }
}

static void dispatch(struct pool *pool)
{
    uint64_t now = clock_now();

    for (enum lane lane = 0; lane < LANES; lane++) {
        fill_lane(pool, lane, now);
        if (!TAILQ_EMPTY(&pool->waiting[lane]))
            timer_at(&pool->retry, now + STALL_TIME / 4);
    }
}

static void on_retry(struct timer *timer)
{
    dispatch(CONTAINER_OF(timer, struct pool, retry));
}

static void on_done(void *context, struct job_queue *jobs)
{
    struct pool *pool = context;

    for (struct job *job; (job = TAILQ_FIRST(jobs));) {
        TAILQ_REMOVE(jobs, job, thread_link);
        TAILQ_REMOVE(&pool->running[job->lane], job, lane_link);
        pool->busy_threads--;
        job->finish(job);
    }
    dispatch(pool);
}

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    const struct pool *pool = CONTAINER_OF(source, struct pool, source);
    const struct job *job;

    for (enum lane lane = 0; lane < LANES; lane++) {
        if (level < lanes[lane].holds_back)
            continue;
        TAILQ_FOREACH (job, &pool->running[lane], lane_link)
            pending_take_older(oldest, &job->pending);
        TAILQ_FOREACH (job, &pool->waiting[lane], lane_link)
            pending_take_older(oldest, &job->pending);
    }
}

int pool_start(struct pool *pool, struct loop *loop)
{
    *pool = (struct pool){.retry = {loop, on_retry}, .source = {find_oldest}};
    for (enum lane lane = 0; lane < LANES; lane++) {
        TAILQ_INIT(&pool->waiting[lane]);
        TAILQ_INIT(&pool->running[lane]);
    }
    return worker_threads_new(loop, on_done, pool, &pool->threads);
}

void pool_submit(struct pool *pool, struct job *job)
{
    TAILQ_INSERT_TAIL(&pool->waiting[job->lane], job, lane_link);
    dispatch(pool);
}

bool pool_is_stalled(const struct pool *pool, uid_t uid)
{
    uint64_t now = clock_now();
    const struct job *job;

    for (enum lane lane = 0; lane < LANES; lane++)
        TAILQ_FOREACH (job, &pool->running[lane], lane_link)
            if (job->pending.uid == uid && now - job->started >= STALL_TIME)
                return true;
    return false;
}
