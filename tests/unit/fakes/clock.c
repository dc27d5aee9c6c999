#include "tests/unit/fakes/clock.h"

static uint64_t now = 1000 * SECOND;

/* NOLINTBEGIN: the linker chooses these names */
int __real_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_THREAD_CPUTIME_ID)
        return __real_clock_gettime(clock, ret);
    now += MICROSECOND;
    *ret = (struct timespec){(time_t)(now / SECOND), (long)(now % SECOND)};
    return 0;
}
/* NOLINTEND */

void fake_clock_advance(uint64_t duration)
{
    now += duration;
}

uint64_t fake_clock_peek(void)
{
    return now;
}
