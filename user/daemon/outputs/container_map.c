#include "daemon/outputs/container_map.h"

#include <fcntl.h>

#include "formats/perf_map.h"

/*
 * A user with namespaces of their own can mount any directory there. In our own, the name could be
 * another process's, or this one's first map.
 */
static bool may_write(int directory, uid_t uid, int our_directory)
{
    struct stat theirs, ours;

    return fstat(directory, &theirs) == 0 && fstat(our_directory, &ours) == 0 &&
           (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino) &&
           (theirs.st_mode & S_IWOTH || theirs.st_uid == uid);
}

void container_map_seek(struct container_map *map, struct target *target, uid_t uid,
                        int our_directory)
{
    pid_t pid = target_inner_pid(target);
    int directory =
        pid < 0 ? pid : target_open_path(target, PERF_MAP_DIRECTORY, O_PATH | O_DIRECTORY);

    *map = (struct container_map){.sought = true, .open = directory >= 0, .file = {pid, directory}};
    if (map->open && !may_write(directory, uid, our_directory))
        container_map_remove(map);
}

void container_map_write(struct container_map *map, const struct buffer *lines,
                         const struct table *table, const struct map_claim *claim)
{
    int r = map->open ? map_file_update(&map->file, lines, table, claim) : 0;

    if (r < 0) {
        log_debug("cannot write " PERF_MAP_NAME " in a container: %s", map->file.pid, strerror(-r));
        map_file_remove(&map->file);
    }
}

void container_map_remove(struct container_map *map)
{
    if (map->open) {
        map_file_remove(&map->file);
        close(map->file.directory);
    }
    map->open = false;
}
