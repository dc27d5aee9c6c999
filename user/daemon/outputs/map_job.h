/* One write or removal of a map. It runs on a worker, and so has copies of all that it needs. */
#pragma once

#include "daemon/outputs/container_map.h"
#include "daemon/processes/process.h"

/* What has yet to be done to a map. */
struct map_changes {
    bool remove; /* the file, before anything else */
    bool write;
    bool rewrite; /* `lines` will not do */
    struct buffer lines;
    uint64_t first; /* the time of the oldest, or 0 */
    uint64_t since; /* when `sync` asked for them, or NEVER */
};

struct map_job {
    struct job job;
    struct map *map; /* for when it has finished */
    const struct services *services;
    int directory, index; /* the writer's */
    struct process_id id;
    bool last; /* the process has ended */
    struct map_file file;
    struct container_map container;
    struct map_claim claim;
    struct map_changes changes;
    struct table table;
    uint64_t cpu_time;
    int result;
};

void map_job_run(struct job *job);
