/*
 * Keeps /tmp/perf-PID.map in step with each process's table. A map outlives its process until it
 * expires or the pid is reused. One job at a time works on a pid's map, whichever process it is
 * for.
 */
#pragma once

#include "daemon/processes/process.h"

#define MAP_DELAY_BUCKETS 8

enum map_state {
    MAP_NONE,
    MAP_WRITTEN,
    MAP_YIELDED, /* the path belongs to another writer for now */
    MAP_FAILED,
};

/* A histogram of the time from an event to its line in a map. */
struct map_delays {
    uint64_t at_most[MAP_DELAY_BUCKETS]; /* how many took no longer than map_delay_bounds */
    uint64_t count, sum;
};

extern const uint64_t map_delay_bounds[MAP_DELAY_BUCKETS];

struct map_writer {
    const struct services *services;
    struct process_observer observer;
    struct watermark_source source;
    int directory, index;
    struct map *maps; /* by pid */
    struct timer verify;

    TAILQ_HEAD(, map) kept; /* the maps of ended processes, oldest first */
    uint64_t kept_count, kept_size;
    struct timer expiry;

    /*
     * A storm of forks makes many large maps, which take turns, and wait for removals to make room.
     */
    TAILQ_HEAD(, map) inherited;
    bool writing_inherited;
    unsigned removals; /* that are due or under way */

    struct map_delays delays;
};

/* Takes over the maps that the daemon before wrote. */
int map_writer_start(struct map_writer *writer, const struct services *services,
                     struct process_set *processes, int state_directory);
/*
 * Brings every map up to date, also those that others have removed. Unless `since` is NEVER it does
 * so at once, and holds the watermark at that time until it is done.
 */
void map_writer_flush(struct map_writer *writer, uint64_t since);

/* The error of a map that cannot be written, among those that `viewer` may see; or 0. */
int map_writer_find_failure(const struct map_writer *writer, uid_t viewer, pid_t *ret_pid);
enum map_state map_writer_state(const struct map_writer *writer, const struct process *process,
                                int *ret_error);
