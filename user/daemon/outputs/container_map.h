/* A second map inside a process's container, for a perf that runs there. These calls can block. */
#pragma once

#include "daemon/outputs/map_file.h"
#include "target/target.h"

/* Zero is one whose place has not been looked for. */
struct container_map {
    bool sought, open;
    struct map_file file; /* whose directory is held while it is open */
};

/* Looks for the container's /tmp, which is of no use if it is the directory of our own maps. */
void container_map_seek(struct container_map *map, struct target *target, uid_t uid,
                        int our_directory);
/* As map_file_update(). A failure costs only this map. */
void container_map_write(struct container_map *map, const struct buffer *lines,
                         const struct table *table, const struct map_claim *claim);
/* It goes with its process, since only a process leads us into its container. */
void container_map_remove(struct container_map *map);
