/* `jitsym report`: from a recording, injected or not, to one side of a summary. */
#pragma once

#include "profile/sources/survey.h"
#include "profile/views/summary.h"

struct report_input {
    int fd; /* seekable */
    const char *path;
    journal_finder *find_journal; /* called only if the recording needs the journal */
};

/* Adds the recording's first event that has samples. Logs a failure. */
int report_add(struct summary *summary, enum side side, const struct report_input *input);
