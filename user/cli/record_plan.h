/* The command line of `jitsym record`, most of whose options are perf's. */
#pragma once

#include "cli/children.h"
#include "sampler/events.h"

struct record_plan {
    const char *output;
    char **command; /* or NULL */
    struct sampler_options sampling;
    bool split, has_tracepoint;
    bool by_pid;           /* -p is given, so a command only sets how long it runs */
    bool has_other_target; /* -a, --cgroup, or one of perf's such as -u */
    bool is_wide;          /* -a or --cgroup is what counts */
    const char *for_perf;  /* the first option that only perf has, or NULL if the sampler will do */
    word_list given;       /* the user's options for perf */
    word_list for_daemon;
};

/* Exits on a mistake. */
void record_plan_parse(char **argv, struct record_plan *plan);
/* The words of a `perf record` that writes to `raw`. */
word_list record_plan_perf_words(const struct record_plan *plan, const char *raw);
