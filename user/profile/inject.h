/* `jitsym inject`: from a recording and the journal to a recording that names its JIT code. */
#pragma once

#include "formats/image.h"

struct inject_options {
    int input;                       /* seekable */
    const char *input_name, *output; /* "-" is standard output */
    const char *state_directory;
    bool split, jitdump;
};

/* Logs failures, progress and, at the end, how much it named. */
int inject(const struct inject_options *options);
