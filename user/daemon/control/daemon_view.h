/* The modules that the control socket and the metrics ask. None of them calls back. */
#pragma once

#include "daemon/outputs/journal_writer.h"
#include "daemon/outputs/map_writer.h"
#include "daemon/probes/discovery.h"
#include "daemon/processes/process_tracker.h"

struct daemon_view {
    const struct services *services;
    const struct file_table *files;
    struct discovery *discovery;
    const struct process_set *processes;
    struct process_tracker *tracker;
    struct map_writer *maps;
    struct journal_writer *journal;
};
