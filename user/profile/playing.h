/* Plays the chosen samples of one recording, injected or not, into the views of a report. */
#pragma once

#include "profile/sample_filter.h"
#include "profile/sources/survey.h"
#include "profile/time_window.h"
#include "profile/views/jit_findings.h"

struct report_input {
    int fd; /* seekable */
    const char *path;
    journal_finder *find_journal; /* called only if the recording needs the journal */
};

/* Zero is all samples of the first event that has any. */
struct sample_choice {
    struct task_choice tasks;
    struct time_window window;
    const char *event;
};

struct playing {
    const struct report_input *input;
    const struct sample_choice *choice;
    const view_list *views;
    struct summary *summary;       /* optional: is told what was measured, and when */
    struct jit_findings *findings; /* optional: is told of compilations */
    bool is_quiet;                 /* it has been played before, so all has been said */
};

/* Logs a failure. If no sample is chosen, that says what there is. */
int playing_run(const struct playing *playing);
