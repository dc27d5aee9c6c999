#include "journal/clock_readings.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "bpf/event.h"

#define CLOCK_SOURCE "/sys/devices/system/clocksource/clocksource0/current_clocksource"
#define TRIES 3 /* the quickest counts, since the thread can be preempted */

static const clockid_t ids[STAMP_CLOCKS] = {
    [STAMP_MONOTONIC] = CLOCK_MONOTONIC, [STAMP_PERF] = -1,
    [STAMP_REALTIME] = CLOCK_REALTIME,   [STAMP_RAW] = CLOCK_MONOTONIC_RAW,
    [STAMP_BOOTTIME] = CLOCK_BOOTTIME,   [STAMP_TAI] = CLOCK_TAI,
};

static struct perf_event_mmap_page *watch_own_name(void)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = 1,
        .comm = 1,
        .exclude_kernel = 1,
    };
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    /* Read-only, so that the kernel overwrites old records. */
    void *page = mmap(NULL, 2 * sysconf(_SC_PAGESIZE), PROT_READ, MAP_SHARED, fd, 0);

    return page == MAP_FAILED ? NULL : page;
}

/* No system call returns perf's clock. But it stamps the record of a thread naming itself. */
static uint64_t read_perf_clock(const struct perf_event_mmap_page *page, const char *name)
{
    uint64_t before = page->data_head;

    prctl(PR_SET_NAME, name);

    uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
    const uint64_t *words = (const void *)((const char *)page + page->data_offset);

    return head == before ? 0 : words[(head - sizeof(*words)) % page->data_size / sizeof(*words)];
}

struct clock_reading clocks_read(struct clock_reader *reader)
{
    const struct perf_event_mmap_page *page = reader->page = reader->page ?: watch_own_name();
    struct clock_reading reading = {{clock_now()}};
    char name[COMM_SIZE] = "";

    prctl(PR_GET_NAME, name);
    for (enum stamp_clock clock = STAMP_PERF + !page; clock < STAMP_CLOCKS; clock++) {
        for (uint64_t try = 0, quickest = NEVER; try < TRIES; try++) {
            uint64_t before = clock_now();
            uint64_t time =
                clock == STAMP_PERF ? read_perf_clock(page, name) : clock_read(ids[clock]);
            uint64_t took = clock_now() - before;

            if (time && took < quickest) {
                quickest = took;
                reading.times[clock] = time - (before + took / 2 - reading.times[STAMP_MONOTONIC]);
            }
        }
    }
    return reading;
}

enum stamp_clock clocks_from_id(clockid_t id)
{
    enum stamp_clock clock = 0;

    while (clock < STAMP_CLOCKS && ids[clock] != id)
        clock++;
    return clock;
}

bool clocks_perf_is_steady(void)
{
    AUTO_BUFFER struct buffer source = {};

    return read_file_at(AT_FDCWD, CLOCK_SOURCE, &source, KIB) < 0 ||
           !strstr("hpet\nacpi_pm\njiffies\n", source.data);
}
