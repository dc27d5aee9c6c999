/*
 * Copies the machine code of the processes that are being profiled into the code store, as far as
 * time allows. The unwinder and `perf annotate` read it from there.
 */
#pragma once

#include <pthread.h>

#include "daemon/processes/process.h"

struct code_copier {
    const struct services *services;
    struct process_observer observer;
    struct process_copier *processes;
    struct timer expiry_timer;
    struct job expiry;

    pthread_mutex_t lock; /* workers take it for the store */
    int directory;
    struct segment segment;
};

int code_copier_start(struct code_copier *copier, const struct services *services,
                      struct process_set *processes, int state_directory);
