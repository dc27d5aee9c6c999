#include "daemon/batch_watch.h"

static void on_poll(struct timer *timer)
{
    struct batch_watch *watch = CONTAINER_OF(timer, struct batch_watch, timer);

    if (watch->read(watch))
        timer_after(timer, watch->interval);
    else
        io_watch_pause(&watch->io, false);
}

static void on_ready(struct io_watch *io, uint32_t events)
{
    struct batch_watch *watch = CONTAINER_OF(io, struct batch_watch, io);

    io_watch_pause(io, true);
    watch->read(watch);
    timer_after(&watch->timer, watch->interval);
}

int batch_watch_start(struct batch_watch *watch, struct loop *loop, int fd)
{
    watch->timer = (struct timer){loop, on_poll};
    watch->io.ready = on_ready;
    return io_watch_start(&watch->io, loop, fd);
}
