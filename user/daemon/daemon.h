/* jitsymd's modules, and how they are joined. docs/architecture.md describes them. */
#pragma once

#include "daemon/control/metrics.h"
#include "daemon/control/server.h"
#include "daemon/outputs/code_copier.h"

/*
 * It is never freed: a worker can be stuck in a target's memory for good, so only the exit ends it.
 */
struct daemon {
    struct pool pool;
    struct watermark watermark;
    struct demand demand;
    struct services services;

    struct build_set builds;
    struct file_table files;
    struct discovery discovery;

    struct process_set processes;
    struct ring_reader ring;
    struct process_tracker tracker;

    struct map_writer maps;
    struct journal_writer journal;
    struct code_copier code;

    struct daemon_view view;
    struct control_server control;
    struct metrics metrics;
};

/*
 * Starts a zeroed daemon, which then works from the loop. Its arguments outlast it. Logs a failure.
 */
int daemon_start(struct daemon *daemon, const struct options *options, struct loop *loop,
                 struct kernel *kernel, int state_directory);
/* Once the loop has ended. */
void daemon_stop(struct daemon *daemon);
