/* A stretch of a recording, as the user gives it, and on that recording's clock. */
#pragma once

#include "formats/perf_data.h"
#include "journal/journal_reader.h"

#define SHARE_WHOLE 1000000

enum bound_kind {
    BOUND_NONE,
    BOUND_AFTER_START, /* in nanoseconds, like the next three */
    BOUND_BEFORE_END,
    BOUND_STAMP,
    BOUND_NUMBER, /* a stamp or a time after the start, whichever is within the recording */
    BOUND_SHARE,  /* of its length, out of SHARE_WHOLE */
    BOUND_DATE,
};

struct time_bound {
    enum bound_kind kind;
    uint64_t value;
    bool is_time_of_day; /* a date whose day is to be the recording's */
};

/* Zero is all of it. */
struct time_window {
    struct time_bound from, to;
};

/* `sampled` has the stamps of the first and the last sample. */
int time_window_resolve(const struct time_window *window, const struct perf_data *data,
                        struct interval sampled, struct interval *ret, struct reason *reason);
/* What times a recording has, in words. The caller frees it. */
char *time_window_describe(const struct perf_data *data, struct interval sampled);
