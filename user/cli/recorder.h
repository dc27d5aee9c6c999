/* The process that writes the raw recording: our sampler, or perf. Failures are logged. */
#pragma once

#include "cli/children.h"
#include "sampler/events.h"

/* Starts as {.control = -1}. */
struct recorder {
    pid_t pid;
    int control;
    const char *name;
};

/* Each returns once it is recording. */
int recorder_start_sampler(struct recorder *recorder, const struct sampler_options *options,
                           const char *raw);
/* Takes the words of `perf record`. */
int recorder_start_perf(struct recorder *recorder, word_list *words);
/* Waits until the file is whole. */
int recorder_stop(struct recorder *recorder);
