/* Sizes and lengths of time, as people type them. Both programs read all of theirs here. */
#pragma once

#include "base/log.h"

/*
 * Each takes the whole of `text`, or says in `expected` what it would have taken. A number may have
 * a fraction, and a space before its unit, which may be in any case.
 */

/* 512, 64K, 256m, 256MB, 1.5 GiB. All units are powers of 1024. */
int parse_size(const char *text, uint64_t *ret, struct reason *expected);
/* 30, 0.5s, 200ms, 5min, 1h30m, 7 days. A number alone is of seconds. */
int parse_duration(const char *text, uint64_t *ret_nanoseconds, struct reason *expected);
