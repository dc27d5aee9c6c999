/* The processes that `jitsym record` starts. Failures are logged. */
#pragma once

#include "base/memory.h"

typedef VECTOR(const char *) word_list;

/* A command that waits, before its exec, to be let go. Starts as {.gate = -1}. */
struct held_command {
    pid_t pid;
    int gate;
};

/* perf record, under remote control. Starts as {.control = -1}. */
struct recorder {
    pid_t pid;
    int control;
};

/* Returns once the command's executable is mapped in it, so that a daemon can find and probe it. */
int held_command_start(struct held_command *held, char **command);
/* False if its exec failed. */
bool held_command_release(struct held_command *held);
/* One that was not let go ends without its exec. */
void held_command_free(struct held_command *held);

/* Takes options for jitsymd. Returns its pid once it is ready. */
pid_t private_daemon_start(word_list *words);
/*
 * Takes the words of `perf record`, of which the `last` may end in a command. Returns once it is
 * recording.
 */
int recorder_start(struct recorder *recorder, word_list *words, const word_list *last);
bool recorder_can_compress(void);
/* Waits until the file is whole. */
int recorder_stop(struct recorder *recorder);

/* Waits for a child, and returns what a shell would give as its status. */
int reap(pid_t pid);
