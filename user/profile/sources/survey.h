/* A first pass over a recording, to learn which part of the journal its samples need. */
#pragma once

#include "base/progress.h"
#include "profile/sources/provenance.h"
#include "target/target.h"

/* Gives the state directory whose journal knows of these processes. */
typedef const char *journal_finder(const pid_list *sampled);

/* Starts as zero. */
struct survey {
    uint8_t *pids;         /* a bit for each that has a sample */
    pid_list sampled;      /* the same, as a list */
    struct interval times; /* of the samples, on the recording's clock */
    size_t first_event;    /* that has a sample; SIZE_MAX if none has */
    bool untimed;          /* a sample lacks its time or its pid */
    bool has_undated;      /* see PERF_TIME_UNDATED */
    uint64_t unreadable;   /* samples */
    bool injected;
    bool has_stacks;       /* to unwind */
    bool maps_jit_memory;  /* so samples may be in JIT code */
    uint64_t kernel_start; /* of its text; 0 if it does not say */
    enum provenance provenance;
    struct reason why_foreign;
    enum stamp_clock clock; /* set by survey_check() */
};

void survey_free(struct survey *survey);
/* With `brief`, it ends as soon as it is clear that the recording is injected. */
int survey_take(struct survey *survey, struct perf_data *data, bool brief,
                struct progress *progress, struct reason *reason);
/* Whether the recording has not been injected, and has stacks to unwind or frames in JIT code. */
bool survey_needs_journal(const struct survey *survey, struct perf_data *data);
/* Refuses a recording whose samples cannot be placed in time. */
int survey_check(struct survey *survey, const struct perf_data *data, struct reason *reason);
/* Reads what the samples need into a closed reader. `name` is the recording's. Logs a failure. */
int survey_read_journal(const struct survey *survey, const struct perf_data *data, const char *name,
                        journal_finder *find_journal, struct journal_reader *journal);
