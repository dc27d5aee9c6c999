#include "daemon/loop.h"

#include <systemd/sd-event.h>

#define ACCURACY_MICROSECONDS 100

struct loop {
    sd_event *event;
};

int loop_new(struct loop **ret)
{
    *ret = NEW(struct loop);
    return sd_event_new(&(*ret)->event);
}

int loop_run(struct loop *loop)
{
    sd_event_set_watchdog(loop->event, true);
    return sd_event_loop(loop->event);
}

void loop_exit(struct loop *loop)
{
    sd_event_exit(loop->event, 0);
}

static int on_timer(sd_event_source *source, uint64_t now, void *data)
{
    struct timer *timer = data;

    timer->due = 0;
    timer->fire(timer);
    return 0;
}

void timer_at(struct timer *timer, uint64_t time)
{
    int64_t in_namespace =
        (int64_t)MIN(time, INT64_MAX / 2) + clock_namespace_offset(CLOCK_MONOTONIC);
    uint64_t microseconds = (time ? MAX(in_namespace, 0) : 0) / MICROSECOND + 1;
    sd_event_source *source = timer->source;

    if (timer->due && timer->due <= time)
        return;
    if (!source)
        sd_event_add_time(timer->loop->event, &source, CLOCK_MONOTONIC, microseconds,
                          ACCURACY_MICROSECONDS, on_timer, timer);
    timer->source = must_have(source);
    timer->due = MAX(time, 1);
    sd_event_source_set_time(source, microseconds);
    sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void timer_cancel(struct timer *timer)
{
    timer->source = sd_event_source_disable_unref(timer->source);
    timer->due = 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *data)
{
    struct io_watch *watch = data;

    watch->ready(watch, events);
    return 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *data)
{
    return on_io(source, -1, EPOLLIN, data);
}

int io_watch_start(struct io_watch *watch, struct loop *loop, int fd)
{
    sd_event_source *source = NULL;
    int r = sd_event_add_io(loop->event, &source, fd, EPOLLIN, on_io, watch);

    watch->source = source;
    return r;
}

int io_watch_start_signal(struct io_watch *watch, struct loop *loop, int signal)
{
    sd_event_source *source = NULL;
    int r = sd_event_add_signal(loop->event, &source, signal, on_signal, watch);

    watch->source = source;
    return r;
}

void io_watch_set_events(struct io_watch *watch, uint32_t events)
{
    sd_event_source_set_io_events(watch->source, events);
}

void io_watch_pause(struct io_watch *watch, bool paused)
{
    sd_event_source_set_enabled(watch->source, paused ? SD_EVENT_OFF : SD_EVENT_ON);
}

void io_watch_stop(struct io_watch *watch)
{
    watch->source = sd_event_source_disable_unref(watch->source);
}
