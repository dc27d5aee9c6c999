/* Each file defines its tests with TEST(), and main.c runs them all. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "symbols/record.h"
#include "tests/unit/fakes/clock.h"

void unit_register(struct CMUnitTest test);

#define TEST(name)                                                \
    static void name(void **state);                               \
    __attribute__((constructor)) static void name##_add(void)     \
    {                                                             \
        unit_register((struct CMUnitTest)cmocka_unit_test(name)); \
    }                                                             \
    static void name(void **state)

/* Prints a line with the time, if JITSYM_TRACE is set, so that a failing order can be followed. */
#define TRACE(format, ...)                                                                     \
    (getenv("JITSYM_TRACE")                                                                    \
         ? fprintf(stderr, "%lu " format "\n", fake_clock_peek() / MICROSECOND, ##__VA_ARGS__) \
         : 0)

/* Below `limit`. Each test starts from the seed in JITSYM_SEED, or from 1. */
uint64_t unit_random(uint64_t limit);
struct symbol *unit_symbol(const char *name);
