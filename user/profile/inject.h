/* `jitsym inject`: from a recording and the journal to a recording that names its JIT code. */
#pragma once

#include "formats/image.h"
#include "profile/sources/survey.h"
#include "profile/views/naming_tally.h"

struct inject_options {
    int input;                       /* seekable */
    const char *input_name, *output; /* "-" is standard output */
    journal_finder *find_journal;
    bool split, jitdump;
    struct held_files *held;        /* or NULL */
    struct naming_total *ret_total; /* optional */
};

/* Logs failures, progress and, at the end, how much it named. */
int inject(const struct inject_options *options);
