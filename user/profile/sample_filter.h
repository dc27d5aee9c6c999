/* Narrows a stream to some samples, and remembers what else there was, in case none is left. */
#pragma once

#include "profile/sample.h"
#include "profile/views/sample_tree.h"
#include "target/pid_list.h"

/* A sample meets them in this order. */
enum filter_stage {
    STAGE_EVENT,
    STAGE_TIME,
    STAGE_CONTAINER,
    STAGE_PID,
    STAGE_THREAD,
    STAGES,
};

/* What the user has asked for. Zero is all. */
struct task_choice {
    pid_list pids;
    const char *container; /* its id, or the start of that */
    const char *thread;    /* its id, or its name in any case, with * and ? as wildcards */
};

/* Set the first five members, and leave the rest zero. */
struct sample_filter {
    struct task_choice tasks;
    const bool *events; /* for each, whether it is wanted */
    size_t event_count;
    uint64_t since, until; /* on the source's clock, and both included */

    uint64_t passed[STAGES];
    struct node refused[STAGES]; /* by what they are called; events by their numbers */
    bool took_cut_name;          /* a thread has passed by the start of the name */
};

void sample_filter_free(struct sample_filter *filter);
bool sample_filter_admits(struct sample_filter *filter, const struct sample *sample);
/* The busiest of those that a stage has refused, as a list in words. The caller frees it. */
char *sample_filter_list_refused(struct sample_filter *filter, enum filter_stage stage);
/*
 * If no thread has passed, but some have the wanted text within their names: starts anew with a
 * pattern for those, and returns it. The caller frees that. Otherwise NULL.
 */
char *sample_filter_widen_thread(struct sample_filter *filter);
