/*
 * /tmp/perf-PID.map on disk. Anyone can put anything at that path, and the process's own runtime
 * may write it too. Readers only ever see whole lines. These calls can block.
 */
#pragma once

#include <sys/stat.h>

#include "symbols/table.h"

/* Set `pid` and `directory`. The rest is how the file stood when we last wrote it. */
struct map_file {
    pid_t pid;
    int directory; /* borrowed */
    bool written;
    ino_t inode;
    off_t size;
    uint64_t modified; /* CLOCK_REALTIME */
};

/* Whose the file is to be, and when somebody else's file at its path may be replaced. */
struct map_claim {
    uid_t uid;
    mode_t mode;
    /* A file that the process's own user changed after this CLOCK_REALTIME time is left alone. */
    uint64_t respect_after;
};

/* Opens a directory of maps, and removes what a killed daemon left half-written there. */
int map_directory_open(const char *path);

/*
 * Appends the lines. If they are NULL, or the file is no longer ours, it is replaced by the table.
 * -EBUSY if the path belongs to another writer for now. On failure the old file stays.
 */
int map_file_update(struct map_file *file, const struct buffer *lines, const struct table *table,
                    const struct map_claim *claim);
/* Leaves a file that someone else has written since. */
void map_file_remove(struct map_file *file);
/* Takes whatever regular file is at the path as our own. */
int map_file_recover(struct map_file *file);
