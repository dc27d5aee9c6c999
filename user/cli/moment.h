/* An instant, as people type it for --at and --time. */
#pragma once

#include "base/log.h"
#include "journal/clock_readings.h"

#define MOMENT_HELP                                                                            \
    "  --at TIME         as of then, from the journal. TIME is one of:\n"                      \
    "                      8123.4567       seconds on CLOCK_MONOTONIC (perf record -k mono)\n" \
    "                      perf:8123.4567  seconds on perf's default clock\n"                  \
    "                      -90s, 5m ago    so long ago; or now\n"                              \
    "                      14:03, 14:03:07 local time today\n"                                 \
    "                      2030-01-31T14:03:07, with Z or +01:00 if it is not local\n"         \
    "                      1896098587      Unix time\n"

struct moment {
    enum stamp_clock clock;
    uint64_t time; /* 0 for "now, or at its end" */
};

/* A time of day is on the day of `today`, a CLOCK_REALTIME time. */
int moment_parse(const char *text, uint64_t today, struct moment *ret, struct reason *expected);
/* The argument of --at. Exits with a message if it is none, or lies ahead. */
struct moment moment_of_option(const char *text);
