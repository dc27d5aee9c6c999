/* How the clocks that a recording may use stand against CLOCK_MONOTONIC, which events use. */
#pragma once

#include "base/memory.h"

/* The numbers are stored in journals. */
enum stamp_clock {
    STAMP_MONOTONIC,
    STAMP_PERF, /* the scheduler's, which perf uses unless it is told otherwise */
    STAMP_REALTIME,
    STAMP_RAW,
    STAMP_BOOTTIME,
    STAMP_TAI,
    STAMP_CLOCKS,
};

/* The clocks at one instant; 0 for one that could not be read. */
struct clock_reading {
    uint64_t times[STAMP_CLOCKS];
};

/* Zero is ready for use, by one thread. */
struct clock_reader {
    const struct perf_event_mmap_page *page;
};

struct clock_reading clocks_read(struct clock_reader *reader);
/* STAMP_CLOCKS for one that is not kept. */
enum stamp_clock clocks_from_id(clockid_t id);
/* Without a stable TSC, perf's clock stands still whenever a tick is late. */
bool clocks_perf_is_steady(void);
