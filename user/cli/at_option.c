#include "cli/at_option.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

/* Adds ".25" or nothing. 0 for anything else. */
static uint64_t with_fraction(uint64_t seconds, const char *text)
{
    uint64_t time = seconds * SECOND;

    if (*text == '.')
        for (uint64_t unit = SECOND / 10; isdigit((uint8_t) * ++text); unit /= 10)
            time += (*text - '0') * unit;
    return *text || seconds >= NEVER / SECOND - 1 ? 0 : time;
}

static uint64_t parse_seconds(const char *text)
{
    char *rest;
    uint64_t seconds = strtoull(text, &rest, 10);

    return isdigit((uint8_t)*text) ? with_fraction(seconds, rest) : 0;
}

static uint64_t parse_date(const char *text)
{
    static const char *const formats[] = {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%H:%M:%S"};

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        struct tm date;
        const char *rest = strptime(text, formats[i], localtime_r(&(time_t){time(NULL)}, &date));

        date.tm_isdst = -1;
        if (rest)
            return with_fraction(mktime(&date), rest);
    }
    return 0;
}

struct moment moment_parse(const char *text)
{
    struct moment moment = {STAMP_MONOTONIC};
    uint64_t ago;

    if (text_after(text, "perf:"))
        moment = (struct moment){STAMP_PERF, parse_seconds(text_after(text, "perf:"))};
    else if (strchr(text, ':'))
        moment = (struct moment){STAMP_REALTIME, parse_date(text)};
    else if (text[0] == '-' && parse_duration(text + 1, &ago) == 0 &&
             ago < clock_read(CLOCK_REALTIME))
        moment = (struct moment){STAMP_REALTIME, clock_read(CLOCK_REALTIME) - ago};
    else
        moment.time = parse_seconds(text);
    if (!moment.time)
        exit_usage("--at %s: expected a time such as 8123.4567, perf:8123.4567, -90s or 14:03:07",
                   text);
    return moment;
}
