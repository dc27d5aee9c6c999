#include "tests/unit/unit.h"

#include "base/quantity.h"

struct example {
    const char *text;
    uint64_t value;
};

TEST(a_size_may_be_spelled_in_many_ways)
{
    static const struct example good[] = {
        {"512", 512},         {"512B", 512},
        {"64K", 64 * KIB},    {"256m", 256 * MIB},
        {"256MB", 256 * MIB}, {"256Mi", 256 * MIB},
        {"1GiB", KIB * MIB},  {" 1.5 gb\r", 1536 * MIB},
        {".5k", 512},         {"0", 0},
        {"1T", MIB * MIB},
    };
    static const char *const bad[] = {"",   "-1", "1KK", "K",    "99999999999G", "1,024",
                                      "1.", ".",  "1e3", "0x10", "1G 2M",        "1.2.3"};
    struct reason expected;
    uint64_t value;

    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(parse_size(good[i].text, &value, &expected), 0);
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_true(parse_size(bad[i], &value, &expected) < 0);
}

TEST(so_may_a_length_of_time)
{
    static const struct example good[] = {
        {"30", 30 * SECOND},          {"0.5s", SECOND / 2},
        {"200MS", 200 * MILLISECOND}, {"5 Min", 5 * MINUTE},
        {"1h30m", 90 * MINUTE},       {"1H 30 sec", HOUR + 30 * SECOND},
        {"2 days", 48 * HOUR},        {"8123.456789012", 8123456789012},
    };
    static const char *const bad[] = {"",     "s",    "5M",  "1 30s",
                                      "1h30", "0,5s", "-1s", "600000000000s"};
    struct reason expected;
    uint64_t value;

    for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
        assert_int_equal(parse_duration(good[i].text, &value, &expected), 0);
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_true(parse_duration(bad[i], &value, &expected) < 0);
}
