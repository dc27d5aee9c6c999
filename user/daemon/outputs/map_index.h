/*
 * Which maps in /tmp are the daemon's, so that the next daemon can expire them and leave the
 * others. An entry is a symbolic link named for the pid, which holds the rest of the process's id.
 */
#pragma once

#include "target/target.h"

struct map_index_entry {
    struct process_id id;
    uint64_t noted; /* CLOCK_REALTIME */
};

typedef VECTOR(struct map_index_entry) map_index_entry_list;

/* Lists the entries, oldest first, and returns the descriptor that the other calls take. */
int map_index_open(int state_directory, map_index_entry_list *ret);
/* A failure only means that a later daemon will leave the map in place. */
void map_index_add(int directory, const struct process_id *id);
void map_index_remove(int directory, pid_t pid);
