#include "cli/moment.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"

/* No machine has been up for so many seconds, and no recording is older than that Unix time. */
#define UNIX_TIME_MIN (1000000000 * SECOND)
#define EXAMPLES "a time such as 8123.4567, perf:8123.4567, -90s, 14:03 or 2030-01-31T14:03:07Z"

static int parse_seconds(const char *text, uint64_t *ret, struct reason *expected)
{
    int r = text[strspn(text, "0123456789.")] ? -EINVAL : parse_duration(text, ret, expected);

    if (r == -ERANGE)
        return refuse(expected, r, "seconds, and not milliseconds or nanoseconds");
    return r < 0 || !*ret ? refuse(expected, -EINVAL, EXAMPLES) : 0;
}

/* Steps over ".25", or over the ",25" of `date -Ins`. */
static uint64_t take_fraction(const char **at)
{
    uint64_t time = 0;

    if (**at == '.' || **at == ',')
        for (uint64_t unit = SECOND / 10; isdigit((uint8_t) * ++*at); unit /= 10)
            time += (**at - '0') * unit;
    return time;
}

static int convert_local(struct tm date, time_t *ret, struct reason *expected)
{
    int readings = 0;

    for (date.tm_isdst = 0; date.tm_isdst < 2; date.tm_isdst++) {
        struct tm tried = date;
        time_t time = mktime(&tried);

        if (tried.tm_isdst == date.tm_isdst && tried.tm_hour == date.tm_hour &&
            tried.tm_min == date.tm_min) {
            *ret = time;
            readings++;
        }
    }
    return readings == 1
               ? 0
               : refuse(expected, -EINVAL,
                        "an offset such as +01:00, since the clocks changed at that time");
}

static int parse_date(const char *text, uint64_t today, uint64_t *ret, struct reason *expected)
{
    static const char *const formats[] = {"%FT%T", "%F %T", "%FT%R", "%F %R", "%T", "%R"};
    const char *rest = NULL;
    struct tm date, zone = {};
    time_t seconds;

    for (size_t i = 0; i < ARRAY_SIZE(formats) && !rest; i++) {
        localtime_r(&(time_t){(time_t)(today / SECOND)}, &date)->tm_sec = 0;
        rest = strptime(text, formats[i], &date);
    }
    if (!rest)
        return refuse(expected, -EINVAL, EXAMPLES);

    uint64_t fraction = take_fraction(&rest);
    int day = date.tm_mday;

    rest += strspn(rest, " ");

    const char *end = !*rest || text_list_has("z utc gmt", rest) ? "" : strptime(rest, "%z", &zone);

    if (!end || *end)
        return refuse(expected, -EINVAL, "24 hours, and as its zone none, Z or such as +01:00");
    seconds = timegm(&date) - zone.tm_gmtoff;
    if (date.tm_mday != day || seconds <= 0 || (uint64_t)seconds >= NEVER / SECOND - 1)
        return refuse(expected, -EINVAL, "a day that the calendar has, since 1970");

    int r = *rest ? 0 : convert_local(date, &seconds, expected);

    *ret = seconds * SECOND + fraction;
    return r;
}

static int parse_ago(const char *text, uint64_t now, uint64_t *ret, struct reason *expected)
{
    uint64_t ago;
    int r = parse_duration(text, &ago, expected);

    *ret = r == 0 ? now - MIN(ago, now - 1) : 0;
    return r;
}

int moment_parse(const char *typed, uint64_t today, struct moment *ret, struct reason *expected)
{
    AUTO_FREE char *text = text_trim(xstrdup(typed));
    char *ago = strcasestr(text, " ago");
    uint64_t now = clock_read(CLOCK_REALTIME);

    *ret = (struct moment){STAMP_REALTIME, now};
    if (strcasecmp(text, "now") == 0)
        return 0;
    if (ago && !ago[strlen(" ago")]) {
        *ago = '\0';
        return parse_ago(text, now, &ret->time, expected);
    }
    if (text[0] == '-')
        return parse_ago(text + 1, now, &ret->time, expected);
    if (text_after(text, "perf:")) {
        ret->clock = STAMP_PERF;
        return parse_seconds(text_after(text, "perf:"), &ret->time, expected);
    }
    if (strchr(text, ':'))
        return parse_date(text, today, &ret->time, expected);

    int r = parse_seconds(text + (text[0] == '@'), &ret->time, expected);

    if (text[0] != '@' && ret->time < UNIX_TIME_MIN)
        ret->clock = STAMP_MONOTONIC;
    return r;
}

struct moment moment_of_option(const char *text)
{
    uint64_t now = clock_read(CLOCK_REALTIME);
    struct moment moment = {};
    struct reason expected;

    if (strcasecmp(text, "now") != 0 && moment_parse(text, now, &moment, &expected) < 0)
        exit_usage("--at %s: expected %s", text, expected.text);
    if (moment.clock == STAMP_REALTIME && moment.time > now + MINUTE)
        exit_usage("--at %s: that is still to come; for an earlier day give its date, as in "
                   "2030-01-31T14:03",
                   text);
    return moment;
}
