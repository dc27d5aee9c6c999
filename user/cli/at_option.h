/* The argument of --at. */
#pragma once

#include "journal/clock_readings.h"

#define MOMENT_HELP                                                                             \
    "  --at TIME         as of then, from the journal. TIME is one of:\n"                       \
    "                      8123.4567       seconds on CLOCK_MONOTONIC, as with perf record -k " \
    "mono\n"                                                                                    \
    "                      perf:8123.4567  seconds on perf's default clock\n"                   \
    "                      -90s, -5m       so long ago\n"                                       \
    "                      14:03:07.25     local time today, or on a date: 2030-01-31T14:03:07\n"

struct moment {
    enum stamp_clock clock;
    uint64_t time; /* 0 for "now, or at its end" */
};

/* Exits with a message for anything else. */
struct moment moment_parse(const char *text);
