#include "cli/time_option.h"

#include "base/clock.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/moment.h"

#define PERCENT 100

static int parse_bound(const char *typed, struct time_bound *ret, struct reason *expected)
{
    AUTO_FREE char *text = text_trim(xstrdup(typed));
    size_t length = strlen(text), digits = strspn(text, "0123456789.");
    struct moment moment;

    *ret = (struct time_bound){};
    if (!length)
        return 0;
    if (digits == length - 1 && text[digits] == '%') {
        text[digits] = '\0';
        ret->kind = BOUND_SHARE;
        if (parse_duration(text, &ret->value, expected) < 0 || ret->value > PERCENT * SECOND)
            return refuse(expected, -EINVAL, "a share from 0%% to 100%%");
        ret->value /= PERCENT * SECOND / SHARE_WHOLE;
        return 0;
    }
    if (!strchr(text, ':') && text[0] != '@') {
        ret->kind = digits == length ? BOUND_NUMBER
                    : text[0] == '-' ? BOUND_BEFORE_END
                                     : BOUND_AFTER_START;
        return parse_duration(text + (text[0] == '-' || text[0] == '+'), &ret->value, expected);
    }

    int r = moment_parse(text, clock_read(CLOCK_REALTIME), &moment, expected);

    *ret = (struct time_bound){moment.clock == STAMP_PERF ? BOUND_STAMP : BOUND_DATE, moment.time,
                               .is_time_of_day = text[digits] == ':'};
    return r;
}

struct time_window time_option_parse(const char *text)
{
    AUTO_FREE char *from = xstrdup(text);
    char *to = strchr(from, ',');
    struct time_window window;
    struct reason expected;

    if (!to || strchr(to + 1, ','))
        exit_usage("--time %s: expected FROM,TO with one comma, such as 10s,20s or 10s, to the end",
                   text);
    *to++ = '\0';
    if (parse_bound(from, &window.from, &expected) < 0 ||
        parse_bound(to, &window.to, &expected) < 0)
        exit_usage("--time %s: expected %s", text, expected.text);

    enum bound_kind kind = window.from.kind;

    if (kind && kind == window.to.kind && !window.from.is_time_of_day &&
        (kind == BOUND_BEFORE_END ? window.from.value <= window.to.value
                                  : window.from.value >= window.to.value))
        exit_usage("--time %s: it does not end after it begins", text);
    return window;
}
