/*
 * The main thread's event loop: timers, descriptors and signals. Only this thread touches the
 * daemon's tables, and it never blocks. Each watch is embedded in the struct of its owner, whose
 * callback finds that struct with CONTAINER_OF().
 */
#pragma once

#include <sys/epoll.h>

#include "base/clock.h"
#include "base/log.h"

struct loop;

/* Set `loop` and `fire`, and leave the rest zero. It fires once for each time that it is set. */
struct timer {
    struct loop *loop;
    void (*fire)(struct timer *timer);
    void *source;
    uint64_t due; /* 0 while it is not set */
};

/*
 * A descriptor or a signal. Set `ready`, which gets EPOLLIN and its kin, and leave the rest zero.
 */
struct io_watch {
    void (*ready)(struct io_watch *watch, uint32_t events);
    void *source;
};

int loop_new(struct loop **ret);
/* Returns once loop_exit() has been called. It also feeds the service manager's watchdog. */
int loop_run(struct loop *loop);
void loop_exit(struct loop *loop);

/* Makes the timer fire at `time`, unless it is set to fire sooner. */
void timer_at(struct timer *timer, uint64_t time);
/* Its owner may then be freed, or set it again. */
void timer_cancel(struct timer *timer);

static inline void timer_after(struct timer *timer, uint64_t delay)
{
    timer_at(timer, clock_now() + delay);
}

/* Waits for input. The descriptor stays the caller's. */
int io_watch_start(struct io_watch *watch, struct loop *loop, int fd);
/* The signal must be blocked in all threads. */
int io_watch_start_signal(struct io_watch *watch, struct loop *loop, int signal);
/* With 0, only a hang-up or an error is reported. */
void io_watch_set_events(struct io_watch *watch, uint32_t events);
void io_watch_pause(struct io_watch *watch, bool paused);
void io_watch_stop(struct io_watch *watch);
