#include "capture/mapping_events.h"

#include <linux/perf_event.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/log.h"
#include "capture/perf_ring.h"

#define BUFFER_PAGES 16
#define ALARM_PAGES 1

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

/* `ret` stays NULL if the CPU is offline. */
static int listen_on(const struct mapping_events *events, int cpu, bool is_alarm,
                     struct perf_event_mmap_page **ret)
{
    size_t page = sysconf(_SC_PAGESIZE), size = (is_alarm ? ALARM_PAGES : BUFFER_PAGES) * page;
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .mmap = 1,
        .mmap2 = 1,
        .watermark = 1,
        .wakeup_watermark = is_alarm ? 1 : size,
    };
    /* The mapping keeps the event, and its place in the epoll set, once this is closed. */
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

    if (fd < 0)
        return errno == ENODEV ? 0 : last_error();

    void *ring = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (ring == MAP_FAILED)
        return last_error();
    *ret = ring;
    return epoll_ctl(events->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) < 0
               ? last_error()
               : 0;
}

int mapping_events_resume(struct mapping_events *events)
{
    int r = 0;

    for (int cpu = 0, cpus = get_nprocs_conf(); r == 0 && cpu < cpus; cpu++) {
        struct perf_event_mmap_page *buffer = NULL, *alarm = NULL;

        r = listen_on(events, cpu, false, &buffer) ?: listen_on(events, cpu, true, &alarm);
        if (buffer)
            VECTOR_PUSH(&events->buffers, buffer);
        if (alarm)
            VECTOR_PUSH(&events->alarms, alarm);
    }
    return r;
}

int mapping_events_open(struct mapping_events *events)
{
    events->fd = epoll_create1(EPOLL_CLOEXEC);
    return events->fd < 0 ? last_error() : mapping_events_resume(events);
}

static void unmap_all(perf_ring_list *rings)
{
    VECTOR_FOREACH (ring, rings)
        munmap(*ring, sysconf(_SC_PAGESIZE) + (*ring)->data_size);
    rings->count = 0;
}

void mapping_events_pause(struct mapping_events *events)
{
    unmap_all(&events->buffers);
    unmap_all(&events->alarms);
}

/* Returns how many had gone off. */
static int reset_alarms(const struct mapping_events *events)
{
    int count = 0;

    VECTOR_FOREACH (alarm, &events->alarms) {
        uint64_t head = perf_ring_head(*alarm);

        count += head != (*alarm)->data_tail;
        perf_ring_release(*alarm, head);
    }
    return count;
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
    return lost ? -EOVERFLOW : count ?: reset_alarms(events);
}
