/* A daemon for one command alone, where none is running. It leaves nothing behind. */
#pragma once

#include "cli/children.h"
#include "target/process_scope.h"

/* Starts as zero. */
struct own_daemon {
    pid_t pid;
    char *directory;
};

/*
 * It serves the scope, and clients then talk to it. `options` are more of jitsymd's. Logs a
 * failure.
 */
int own_daemon_start(struct own_daemon *daemon, const struct process_scope *scope,
                     const word_list *options);
/* Its journal stays until it is freed. */
void own_daemon_stop(struct own_daemon *daemon);
void own_daemon_free(struct own_daemon *daemon);
