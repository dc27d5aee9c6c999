#include "daemon/batch_watch.h"

#include "base/memory.h"

static void on_poll(struct timer *timer)
{
    struct batch_watch *watch = CONTAINER_OF(timer, struct batch_watch, timer);
    enum batch_outcome outcome = watch->read(watch);

    if (outcome == BATCH_EMPTY && watch->pause >= watch->longest) {
        io_watch_pause(&watch->io, false);
        return;
    }
    watch->pause =
        outcome == BATCH_URGENT ? watch->shortest : MIN(2 * watch->pause, watch->longest);
    timer_after(timer, watch->pause);
}

static void on_ready(struct io_watch *io, uint32_t events)
{
    struct batch_watch *watch = CONTAINER_OF(io, struct batch_watch, io);

    io_watch_pause(io, true);
    watch->read(watch);
    watch->pause = watch->shortest;
    timer_after(&watch->timer, watch->pause);
}

int batch_watch_start(struct batch_watch *watch, struct loop *loop, int fd)
{
    watch->timer = (struct timer){loop, on_poll};
    watch->io.ready = on_ready;
    return io_watch_start(&watch->io, loop, fd);
}
