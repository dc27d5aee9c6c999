#include "tests/unit/unit.h"

#include "cli/moment.h"

#define NOON 1896091200UL /* 2030-01-31T12:00:00Z */

static int use_central_european_time(void)
{
    int r = setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);

    tzset();
    return r;
}

TEST(an_instant_may_be_a_date_a_time_of_day_or_unix_time)
{
    static const char *const texts[] = {
        "2030-01-31T12:00:00Z",
        "2030-01-31 13:00",
        "2030-01-31T13:00:00,000",
        "13:00",
        "13:00:00.0",
        "2030-01-31T17:30:00+05:30",
        "2030-01-31 12:00 UTC",
        "2030-01-31 07:00:00 -0500",
        "1896091200",
        " @1896091200.0\n",
    };
    struct reason expected;
    struct moment moment;

    assert_int_equal(use_central_european_time(), 0);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        assert_int_equal(moment_parse(texts[i], NOON * SECOND + HOUR, &moment, &expected), 0);
        assert_int_equal(moment.clock, STAMP_REALTIME);
        assert_int_equal(moment.time, NOON * SECOND);
    }
    assert_int_equal(moment_parse("8123.45", 0, &moment, &expected), 0);
    assert_int_equal(moment.clock, STAMP_MONOTONIC);
    assert_int_equal(moment.time, 8123450 * MILLISECOND);
}

TEST(an_instant_that_is_ambiguous_is_refused_with_the_cause)
{
    static const char *const cases[][2] = {
        {"2030-10-27 02:30", "clocks changed"},
        {"2030-03-31 02:30", "clocks changed"},
        {"2030-02-30 10:00", "calendar"},
        {"1896091200000", "milliseconds"},
        {"6:00 PM", "24 hours"},
        {"12:00 CST", "zone"},
        {"01/02/2030 10:00", "such as"},
        {"90s", "-90s"},
    };
    struct reason expected;
    struct moment moment;

    assert_int_equal(use_central_european_time(), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(moment_parse(cases[i][0], NOON * SECOND, &moment, &expected) < 0);
        assert_non_null(strstr(expected.text, cases[i][1]));
    }
}
