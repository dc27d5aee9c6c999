#include "profile/time_window.h"

#include "base/clock.h"
#include "formats/perf_features.h"

#define DATE_SIZE 32

/* The same local time of day, on the day that brings it nearest to the recording. */
static uint64_t on_day_of(uint64_t date, uint64_t start, uint64_t end)
{
    struct tm time, day;

    localtime_r(&(time_t){(time_t)(date / SECOND)}, &time);
    localtime_r(&(time_t){(time_t)(end / SECOND)}, &day);
    day.tm_hour = time.tm_hour;
    day.tm_min = time.tm_min;
    day.tm_sec = time.tm_sec;
    day.tm_isdst = -1;

    uint64_t on_last = mktime(&day) * SECOND + date % SECOND;

    day.tm_mday--;
    day.tm_isdst = -1;

    uint64_t before = mktime(&day) * SECOND + date % SECOND;

    /* A recording may run past midnight, so the nearer of the two counts. */
    return on_last > end && start - MIN(start, before) < on_last - end ? before : on_last;
}

static int resolve_date(const struct time_bound *bound, const struct perf_data *data,
                        struct interval sampled, uint64_t *ret, struct reason *reason)
{
    struct perf_clock_data clock;

    if (!perf_feature_clock(data, &clock))
        return refuse(reason, -ENODATA,
                      "it has no dates, since perf record had no -k mono; give --time in seconds");

    uint64_t boot = clock.realtime - clock.time;
    uint64_t date = bound->is_time_of_day
                        ? on_day_of(bound->value, boot + sampled.since, boot + sampled.until)
                        : bound->value;

    *ret = date - MIN(date, boot);
    return 0;
}

static int resolve(const struct time_bound *bound, bool numbers_are_stamps,
                   const struct perf_data *data, struct interval sampled, uint64_t *ret,
                   struct reason *reason)
{
    uint64_t value = bound->value;

    if (bound->kind == BOUND_DATE)
        return resolve_date(bound, data, sampled, ret, reason);
    if (bound->kind == BOUND_STAMP || (bound->kind == BOUND_NUMBER && numbers_are_stamps))
        *ret = value;
    else if (bound->kind == BOUND_BEFORE_END)
        *ret = sampled.until - MIN(value, sampled.until);
    else if (bound->kind == BOUND_SHARE)
        *ret = sampled.since +
               (uint64_t)((unsigned __int128)(sampled.until - sampled.since) * value / SHARE_WHOLE);
    else if (bound->kind != BOUND_NONE)
        *ret = sampled.since + MIN(value, NEVER - sampled.since);
    return 0;
}

int time_window_resolve(const struct time_window *window, const struct perf_data *data,
                        struct interval sampled, struct interval *ret, struct reason *reason)
{
    const struct time_bound *from = &window->from, *to = &window->to;
    uint64_t length = sampled.until - sampled.since;
    uint64_t least = from->kind == BOUND_NUMBER ? from->value : to->value;
    uint64_t most = to->kind == BOUND_NUMBER ? to->value : from->value;
    bool has_number = from->kind == BOUND_NUMBER || to->kind == BOUND_NUMBER;
    bool are_stamps = most >= sampled.since && least > length;

    if (has_number && !are_stamps && least >= sampled.since)
        return refuse(reason, -EINVAL,
                      "--time may be in seconds from its start or in its time stamps, which begin "
                      "at %.3f; write the one as 5s, and the other as perf:5",
                      (double)sampled.since / SECOND);
    *ret = (struct interval){0, NEVER};
    return resolve(from, are_stamps, data, sampled, &ret->since, reason)
               ?: resolve(to, are_stamps, data, sampled, &ret->until, reason);
}

char *time_window_describe(const struct perf_data *data, struct interval sampled)
{
    struct perf_clock_data clock;
    char date[DATE_SIZE] = "";
    struct tm local;

    if (perf_feature_clock(data, &clock) &&
        localtime_r(&(time_t){(time_t)((clock.realtime - clock.time + sampled.since) / SECOND)},
                    &local))
        strftime(date, sizeof(date), " from %F %T", &local);
    return xprintf("%.3f s%s, with time stamps from %.6f to %.6f",
                   (double)(sampled.until - sampled.since) / SECOND, date,
                   (double)sampled.since / SECOND, (double)sampled.until / SECOND);
}
