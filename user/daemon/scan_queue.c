#include "daemon/scan_queue.h"

static void find_oldest(struct watermark_source *source, enum watermark_level level,
                        struct pending *oldest)
{
    VECTOR_FOREACH (request, &CONTAINER_OF(source, struct scan_queue, source)->processes)
        pending_take_older(oldest,
                           &(struct pending){request->since, "listing its mappings", request->pid});
}

void scan_queue_start(struct scan_queue *queue, struct loop *loop,
                      void (*read)(struct timer *reader))
{
    *queue = (struct scan_queue){.reader = {loop, read}, .source = {find_oldest}};
}

void scan_queue_add(struct scan_queue *queue, pid_t pid, uint64_t since)
{
    VECTOR_PUSH(&queue->processes, (struct scan_request){pid, since});
    timer_at(&queue->reader, 0);
}

void scan_queue_add_all(struct scan_queue *queue)
{
    queue->all = true;
    timer_at(&queue->reader, 0);
}

void scan_queue_add_changed(struct scan_queue *queue)
{
    queue->changed = true;
    timer_at(&queue->reader, 0);
}

void scan_queue_add_sweep(struct scan_queue *queue)
{
    queue->sweep = true;
    timer_at(&queue->reader, 0);
}
