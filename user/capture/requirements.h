/* What the daemon needs of the machine. It checks these as it starts, and so does `doctor`. */
#pragma once

#include "base/log.h"

/* What a check may return besides 0 and a negative errno. */
enum {
    REQUIREMENT_UNTRIED = 1, /* since an earlier one has failed */
    REQUIREMENT_ADVISES,     /* the daemon can run, but not well; the reason is set */
};

struct requirement {
    const char *name;
    /* Sets the reason, with its remedy, on failure. */
    int (*check)(struct reason *reason);
};

/* Ends with a NULL name. */
extern const struct requirement requirements[];

bool requirements_has_capability(int number);
