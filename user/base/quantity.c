#include "base/quantity.h"

#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define BLANKS " \t\r\n"

struct unit {
    const char *spellings; /* in a list for text_list_has() */
    uint64_t scale;
};

static const struct unit sizes[] = {
    {"b byte bytes", 1},       {"k kb ki kib", KIB},      {"m mb mi mib", MIB},
    {"g gb gi gib", KIB *MIB}, {"t tb ti tib", MIB *MIB}, {},
};

static const struct unit durations[] = {
    {"ns", 1},
    {"us µs", MICROSECOND},
    {"ms msec", MILLISECOND},
    {"s sec secs second seconds", SECOND},
    {"m min mins minute minutes", MINUTE},
    {"h hr hrs hour hours", HOUR},
    {"d day days", 24 * HOUR},
    {"w week weeks", 24 * HOUR * 7},
    {},
};

/* Steps over a number and its unit. `plain` is the scale of a number that has none, or 0. */
static int take_term(const char **at, const struct unit *units, uint64_t plain, uint64_t *ret)
{
    const char *number = *at + strspn(*at, BLANKS), *point = number + strspn(number, DIGITS);
    const char *end = *point == '.' ? point + 1 + strspn(point + 1, DIGITS) : point;
    const char *word = end + strspn(end, BLANKS);
    AUTO_FREE char *unit = must_have(strndup(word, strcspn(word, DIGITS BLANKS)));
    uint64_t scale = unit[0] ? 0 : plain, fraction = 0;

    for (; units->spellings; units++)
        scale = text_list_has(units->spellings, unit) ? units->scale : scale;
    if (!scale || end == number || !isdigit((uint8_t)end[-1]))
        return -EINVAL;
    for (const char *digit = end - 1; digit > point; digit--)
        fraction = (fraction + (*digit - '0') * scale) / 10;
    errno = 0;
    *at = word + strlen(unit) + strspn(word + strlen(unit), BLANKS);
    return __builtin_mul_overflow(strtoull(number, NULL, 10), scale, ret) || errno ||
                   __builtin_add_overflow(*ret, fraction, ret)
               ? -ERANGE
               : 0;
}

static int explain(int error, const char *text, const char *examples, struct reason *expected)
{
    if (error == -ERANGE)
        return refuse(expected, error, "a smaller number");
    if (strchr(text, ','))
        return refuse(expected, error, "no comma, which may mark a fraction or thousands");
    return refuse(expected, error, "%s", examples);
}

int parse_size(const char *text, uint64_t *ret, struct reason *expected)
{
    const char *at = text;
    int r = take_term(&at, sizes, 1, ret) ?: *at ? -EINVAL : 0;

    return r < 0 ? explain(r, text, "a size such as 64M", expected) : 0;
}

int parse_duration(const char *text, uint64_t *ret_nanoseconds, struct reason *expected)
{
    const char *at = text, *capital = strchr(text, 'M');
    uint64_t term;
    int r;

    /* To systemd, beside whose settings ours stand, it is a month. */
    if (capital && capital > text && !isalpha((uint8_t)capital[-1]) &&
        !isalpha((uint8_t)capital[1]))
        return refuse(expected, -EINVAL, "m or min, since M may mean minutes or months");
    *ret_nanoseconds = 0;
    do {
        r = take_term(&at, durations, at == text ? SECOND : 0, &term);
        if (r == 0 && __builtin_add_overflow(*ret_nanoseconds, term, ret_nanoseconds))
            r = -ERANGE;
        /* In "1 30s" the first number has no unit. */
    } while (r == 0 && *at && strcspn(text, "dhmswDHMSW") < (size_t)(at - text));
    r = r ?: *at ? -EINVAL : 0;
    return r < 0 ? explain(r, text, "a time such as 90s, 30m, 12h or 7d", expected) : 0;
}
