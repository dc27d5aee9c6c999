#include "tests/unit/fakes/loop.h"

#include "tests/unit/fakes/clock.h"
#include "tests/unit/unit.h"

#define REMOVE_AT(vector, item) (*(item) = (vector)->items[--(vector)->count])

/* The daemon is never freed, so whatever it hangs from is kept. */
static VECTOR(struct loop *) all_loops;

int loop_new(struct loop **ret)
{
    *ret = *VECTOR_PUSH(&all_loops, NEW(struct loop));
    return 0;
}

void timer_at(struct timer *timer, uint64_t time)
{
    if (!timer->due)
        VECTOR_PUSH(&timer->loop->timers, timer);
    timer->due = MIN(timer->due ?: NEVER, MAX(time, 1));
}

void timer_cancel(struct timer *timer)
{
    if (!timer->due)
        return;
    timer->due = 0;
    VECTOR_FOREACH (item, &timer->loop->timers)
        if (*item == timer)
            REMOVE_AT(&timer->loop->timers, item);
}

int io_watch_start(struct io_watch *watch, struct loop *loop, int fd)
{
    watch->source = loop;
    VECTOR_PUSH(&loop->watches, (struct fake_watch){watch, fd});
    return 0;
}

int io_watch_start_signal(struct io_watch *watch, struct loop *loop, int signal)
{
    return io_watch_start(watch, loop, -1);
}

void io_watch_set_events(struct io_watch *watch, uint32_t events)
{
    io_watch_pause(watch, !events);
}

void io_watch_pause(struct io_watch *watch, bool paused)
{
    VECTOR_FOREACH (item, &((struct loop *)watch->source)->watches)
        if (item->watch == watch)
            item->paused = paused;
}

void io_watch_stop(struct io_watch *watch)
{
    io_watch_pause(watch, true);
}

int worker_threads_new(struct loop *loop, void (*done)(void *context, struct job_queue *jobs),
                       void *context, struct worker_threads **ret)
{
    loop->done = done;
    loop->context = context;
    *ret = (struct worker_threads *)loop;
    return 0;
}

bool worker_threads_reserve(struct worker_threads *threads, unsigned count)
{
    return true;
}

void worker_threads_run(struct worker_threads *threads, struct job *job)
{
    VECTOR_PUSH(&((struct loop *)threads)->started, job);
}

bool fake_loop_step(struct loop *loop)
{
    struct choice {
        struct timer *timer;
        struct io_watch *watch;
        struct job **to_run, **to_finish;
    };
    AUTO_VECTOR VECTOR(struct choice) choices = {};
    uint64_t now = clock_now();

    VECTOR_FOREACH (timer, &loop->timers)
        if ((*timer)->due <= now)
            VECTOR_PUSH(&choices, (struct choice){.timer = *timer});
    VECTOR_FOREACH (item, &loop->watches)
        if (!item->paused && loop->is_readable && loop->is_readable(item->fd))
            VECTOR_PUSH(&choices, (struct choice){.watch = item->watch});
    VECTOR_FOREACH (job, &loop->started)
        if (!loop->is_stuck || !loop->is_stuck(*job))
            VECTOR_PUSH(&choices, (struct choice){.to_run = job});
    VECTOR_FOREACH (job, &loop->finished)
        VECTOR_PUSH(&choices, (struct choice){.to_finish = job});
    if (choices.count == 0)
        return false;

    struct choice choice = choices.items[unit_random(choices.count)];

    if (choice.timer) {
        timer_cancel(choice.timer);
        choice.timer->fire(choice.timer);
    } else if (choice.watch) {
        choice.watch->ready(choice.watch, EPOLLIN);
    } else if (choice.to_run) {
        struct job *job = *VECTOR_PUSH(&loop->finished, *choice.to_run);

        REMOVE_AT(&loop->started, choice.to_run);
        job->run(job);
    } else if (choice.to_finish) {
        struct job_queue jobs = TAILQ_HEAD_INITIALIZER(jobs);

        TAILQ_INSERT_TAIL(&jobs, *choice.to_finish, thread_link);
        REMOVE_AT(&loop->finished, choice.to_finish);
        loop->done(loop->context, &jobs);
    }
    return true;
}

void fake_loop_sleep(struct loop *loop, uint64_t limit)
{
    uint64_t now = clock_now();

    VECTOR_FOREACH (timer, &loop->timers)
        limit = MIN(limit, (*timer)->due);
    fake_clock_advance(limit - MIN(limit, now));
}

void fake_loop_run_for(struct loop *loop, uint64_t duration)
{
    for (uint64_t end = clock_now() + duration; clock_now() < end;)
        if (!fake_loop_step(loop))
            fake_loop_sleep(loop, end);
}
