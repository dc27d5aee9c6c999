/*
 * Times are nanoseconds, on CLOCK_MONOTONIC unless their name says otherwise. That is the kernel's
 * own clock, which BPF and perf use: a time namespace's offset is taken off.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND 1000UL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define NEVER UINT64_MAX

static inline uint64_t clock_from_timespec(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

uint64_t clock_read(clockid_t clock);
/* What system calls add to that clock in this process's time namespace. */
int64_t clock_namespace_offset(clockid_t clock);

static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
