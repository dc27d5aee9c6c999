/* A command of jitsym. Each has a file of its own. */
#pragma once

#include <getopt.h>

#include "base/log.h"

struct verb {
    const char *name, *arguments;
    const char *summary; /* one line */
    const char *help;    /* the rest of its --help */
    /* argv[0] is the verb. Returns the exit status. */
    int (*run)(int argc, char **argv);
};

extern const struct verb doctor_verb, export_verb, inject_verb, lookup_verb, prune_verb,
    record_verb, report_verb, status_verb, symbols_verb, sync_verb, top_verb;

/* Runs a verb, to which the functions below then refer. Returns the exit status. */
int verb_run(const struct verb *verb, int argc, char **argv);
__attribute__((noreturn)) void verb_help(void);
/* getopt_long() that deals with --help and with mistakes. `options` may be NULL. */
int verb_option(int argc, char **argv, const char *letters, const struct option *options);
/* Takes the next argument as a pid, or exits. */
pid_t verb_pid(int argc, char **argv);
/* The argument of the option at hand as a length of time, or exits. */
uint64_t verb_duration(const char *option);
/* The recording that -i gave, or else the next argument, or else perf.data. */
const char *verb_input(int argc, char **argv, const char *given);
/* Exits if any argument is left. */
void verb_no_more(int argc, char **argv);
/*
 * Opens a recording for reading, or a copy if it is a pipe; "-" is standard input. Logs a failure.
 */
int verb_open_recording(const char *path);
