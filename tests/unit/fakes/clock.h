/* The unit tests' CLOCK_MONOTONIC. It moves a microsecond each time that it is read. */
#pragma once

#include "base/clock.h"

void fake_clock_advance(uint64_t duration);
/* Reads it without moving it. */
uint64_t fake_clock_peek(void);
