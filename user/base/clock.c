#include "base/clock.h"

#include "base/text.h"

static int64_t monotonic_offset, boottime_offset;

__attribute__((constructor)) static void read_offsets(void)
{
    AUTO(fclose) FILE *file = fopen("/proc/self/timens_offsets", "re");
    int64_t seconds, nanoseconds;
    char name[16];

    while (file && fscanf(file, "%15s %ld %ld", name, &seconds, &nanoseconds) == 3)
        *(text_equal(name, "monotonic") ? &monotonic_offset : &boottime_offset) =
            seconds * (int64_t)SECOND + nanoseconds;
}

int64_t clock_namespace_offset(clockid_t clock)
{
    if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW)
        return monotonic_offset;
    return clock == CLOCK_BOOTTIME ? boottime_offset : 0;
}

uint64_t clock_read(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return clock_from_timespec(time) - clock_namespace_offset(clock);
}
