/* The processes that jitsym starts. Failures are logged. */
#pragma once

#include "base/memory.h"

#define NOT_FOUND 127 /* a shell's status for a command that is not there */

typedef VECTOR(const char *) word_list;

/* A command that waits, before its exec, to be let go. Starts as {.gate = -1}. */
struct held_command {
    pid_t pid;
    int gate;
};

/* Returns once the command's executable is mapped in it, so that a daemon can find and probe it. */
int held_command_start(struct held_command *held, char **command);
/* False if its exec failed. */
bool held_command_release(struct held_command *held);
/* One that was not let go ends without its exec. */
void held_command_free(struct held_command *held);

/*
 * As fork(). The child is out of the terminal's reach, so that we choose when it stops, and it dies
 * with us.
 */
pid_t start_helper(void);

/* Waits for a child, and returns what a shell would give as its status. */
int reap(pid_t pid);
