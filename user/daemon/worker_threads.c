#include "daemon/worker_threads.h"

#include <pthread.h>
#include <sys/eventfd.h>

struct worker_threads {
    void (*done)(void *context, struct job_queue *jobs);
    void *context;
    unsigned count;
    struct io_watch watch;
    int done_fd;

    pthread_mutex_t lock; /* for the queues */
    pthread_cond_t work_came;
    struct job_queue ready, finished;
};

static void *work(void *argument)
{
    struct worker_threads *threads = argument;

    for (;;) {
        struct job *job;

        pthread_mutex_lock(&threads->lock);
        while (!(job = TAILQ_FIRST(&threads->ready)))
            pthread_cond_wait(&threads->work_came, &threads->lock);
        TAILQ_REMOVE(&threads->ready, job, thread_link);
        pthread_mutex_unlock(&threads->lock);

        job->run(job);

        pthread_mutex_lock(&threads->lock);
        TAILQ_INSERT_TAIL(&threads->finished, job, thread_link);
        pthread_mutex_unlock(&threads->lock);
        eventfd_write(threads->done_fd, 1);
    }
    return NULL;
}

static void on_done(struct io_watch *watch, uint32_t events)
{
    struct worker_threads *threads = CONTAINER_OF(watch, struct worker_threads, watch);
    struct job_queue jobs = TAILQ_HEAD_INITIALIZER(jobs);
    eventfd_t count;

    eventfd_read(threads->done_fd, &count);
    pthread_mutex_lock(&threads->lock);
    TAILQ_CONCAT(&jobs, &threads->finished, thread_link);
    pthread_mutex_unlock(&threads->lock);
    threads->done(threads->context, &jobs);
}

int worker_threads_new(struct loop *loop, void (*done)(void *context, struct job_queue *jobs),
                       void *context, struct worker_threads **ret)
{
    struct worker_threads *threads = *ret = NEW(struct worker_threads);

    *threads = (struct worker_threads){
        .done = done,
        .context = context,
        .watch.ready = on_done,
        .done_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_came = PTHREAD_COND_INITIALIZER,
        .ready = TAILQ_HEAD_INITIALIZER(threads->ready),
        .finished = TAILQ_HEAD_INITIALIZER(threads->finished),
    };
    return threads->done_fd < 0 ? last_error()
                                : io_watch_start(&threads->watch, loop, threads->done_fd);
}

bool worker_threads_reserve(struct worker_threads *threads, unsigned count)
{
    pthread_t thread;

    while (threads->count < count && pthread_create(&thread, NULL, work, threads) == 0)
        threads->count++;
    return threads->count >= count;
}

void worker_threads_run(struct worker_threads *threads, struct job *job)
{
    pthread_mutex_lock(&threads->lock);
    TAILQ_INSERT_TAIL(&threads->ready, job, thread_link);
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_signal(&threads->work_came);
}
