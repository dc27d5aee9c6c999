#include "daemon/pool.h"

#include "tests/unit/fakes/loop.h"
#include "tests/unit/unit.h"

#define STUCK_USER 7

struct counted_job {
    struct job job;
    bool finished;
};

static void run(struct job *job)
{
}

static void finish(struct job *job)
{
    CONTAINER_OF(job, struct counted_job, job)->finished = true;
}

static bool is_stuck(const struct job *job)
{
    return job->pending.uid == STUCK_USER;
}

static struct loop *start(struct pool *pool)
{
    struct loop *loop;

    loop_new(&loop);
    loop->is_stuck = is_stuck;
    assert_int_equal(pool_start(pool, loop), 0);
    return loop;
}

static void submit(struct pool *pool, struct counted_job *job, enum lane lane, uid_t uid,
                   uint64_t since)
{
    *job = (struct counted_job){{run, finish, lane, {since, "testing", .uid = uid}}};
    pool_submit(pool, &job->job);
}

TEST(one_users_stalled_jobs_take_few_threads_and_hold_up_nobody_else)
{
    struct counted_job stuck[100], other;
    struct pool pool;
    struct loop *loop = start(&pool);

    for (size_t i = 0; i < ARRAY_SIZE(stuck); i++)
        submit(&pool, &stuck[i], LANE_DECODE, STUCK_USER, NEVER);
    submit(&pool, &other, LANE_DECODE, 0, NEVER);
    assert_false(pool_is_stalled(&pool, STUCK_USER));
    fake_loop_run_for(loop, 5 * SECOND);
    assert_true(other.finished);
    assert_true(pool_is_stalled(&pool, STUCK_USER));
    assert_in_range(pool.busy_threads, 1, 6);

    loop->is_stuck = NULL;
    fake_loop_run_for(loop, SECOND);
    for (size_t i = 0; i < ARRAY_SIZE(stuck); i++)
        assert_true(stuck[i].finished);
}

TEST(a_job_holds_the_watermark_at_its_cause_and_a_write_holds_only_the_later_level)
{
    struct counted_job decoding, writing;
    struct watermark watermark = {};
    struct pool pool;
    struct loop *loop = start(&pool);
    uint64_t before = clock_now();

    watermark_add_source(&watermark, &pool.source);
    submit(&pool, &writing, LANE_MAP, 0, 100);
    submit(&pool, &decoding, LANE_DECODE, 0, 200);
    assert_int_equal(watermark_read(&watermark, WATERMARK_APPLIED).since, 200);
    assert_int_equal(watermark_read(&watermark, WATERMARK_WRITTEN).since, 100);
    fake_loop_run_for(loop, SECOND);
    assert_true(watermark_read(&watermark, WATERMARK_WRITTEN).since > before);
    free(watermark.sources.items);
}
