#include "capture/mapping_events.h"

#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/log.h"
#include "capture/perf_ring.h"

#define DATA_PAGES 16
#define BUFFER_SIZE ((1 + DATA_PAGES) * sysconf(_SC_PAGESIZE))

struct mmap2_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[8]; /* its start */
};

/* Shared or anonymous. What the kernel maps into each process has a name in brackets. */
static bool is_made_code(const struct mmap2_record *record)
{
    return record->inode ? !(record->flags & MAP_PRIVATE) : record->path[0] != '[';
}

static int listen_on(struct mapping_events *events, int cpu)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .watermark = 1,
        .wakeup_watermark = 1,
    };
    /* The mapping keeps the event, and its place in the epoll set, once this is closed. */
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : last_error(); /* the CPU is offline */

    void *buffer = mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (buffer == MAP_FAILED ||
        epoll_ctl(events->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0)
        return last_error();
    VECTOR_PUSH(&events->buffers, buffer);
    return 0;
}

int mapping_events_resume(struct mapping_events *events)
{
    int r = 0;

    for (int cpu = 0, cpus = get_nprocs_conf(); r == 0 && cpu < cpus; cpu++)
        r = listen_on(events, cpu);
    return r;
}

int mapping_events_open(struct mapping_events *events)
{
    events->fd = epoll_create1(EPOLL_CLOEXEC);
    return events->fd < 0 ? last_error() : mapping_events_resume(events);
}

void mapping_events_pause(struct mapping_events *events)
{
    while (events->buffers.count)
        munmap(events->buffers.items[--events->buffers.count], BUFFER_SIZE);
}

int mapping_events_read(struct mapping_events *events, mapping_events_callback *callback,
                        void *context)
{
    bool lost = false;
    int count = 0;

    VECTOR_FOREACH (item, &events->buffers) {
        struct perf_event_mmap_page *buffer = *item;
        uint64_t head = perf_ring_head(buffer);
        struct mmap2_record record;

        /* The kernel tells of a loss only with its next record, which may be long in coming. */
        lost |= head - buffer->data_tail > buffer->data_size - sizeof(record) - PATH_MAX;
        for (uint64_t at = buffer->data_tail; at < head; at += record.header.size, count++) {
            perf_ring_copy(buffer, at, &record, sizeof(record));
            /* The pid is 0 for a process that our namespace cannot see. */
            if (record.header.type != PERF_RECORD_MMAP2 || !record.pid)
                continue;
            if (is_made_code(&record))
                callback((pid_t)record.pid, NULL, context);
            else if (record.inode)
                callback((pid_t)record.pid,
                         &(struct inode_id){record.inode, KERNEL_DEVICE(record.major, record.minor),
                                            record.generation},
                         context);
        }
        perf_ring_release(buffer, head);
    }
    return lost ? -EOVERFLOW : count;
}
