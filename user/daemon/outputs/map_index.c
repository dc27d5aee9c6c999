#include "daemon/outputs/map_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

static int read_entry(int directory, const char *name, struct map_index_entry *ret)
{
    char text[64] = "", *rest = text;
    uint64_t start_time, exec;
    struct stat status;
    pid_t pid;

    if (parse_pid(name, &pid) < 0 || readlinkat(directory, name, text, sizeof(text) - 1) < 0 ||
        fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        parse_number(strsep(&rest, ":"), 10, &start_time) < 0 || !rest ||
        parse_number(rest, 10, &exec) < 0)
        return -EINVAL;
    *ret = (struct map_index_entry){{start_time, pid, exec}, clock_from_timespec(status.st_mtim)};
    return 0;
}

static int compare_ages(const void *a, const void *b)
{
    return COMPARE(((const struct map_index_entry *)a)->noted,
                   ((const struct map_index_entry *)b)->noted);
}

int map_index_open(int state_directory, map_index_entry_list *ret)
{
    int directory = open_directory_at(state_directory, "maps", 0700);

    if (directory < 0)
        return directory;

    AUTO(closedir) DIR *listing = list_directory(directory);
    struct map_index_entry entry;

    if (!listing)
        return last_error();
    for (struct dirent *item; (item = readdir(listing));)
        if (read_entry(directory, item->d_name, &entry) == 0)
            VECTOR_PUSH(ret, entry);
    VECTOR_SORT(ret, compare_ages);
    return directory;
}

void map_index_add(int directory, const struct process_id *id)
{
    AUTO_FREE char *name = xprintf("%u", id->pid);
    AUTO_FREE char *text = xprintf("%llu:%u", id->start_time, id->exec);

    unlinkat(directory, name, 0);
    if (symlinkat(text, directory, name) < 0)
        log_debug("pid %u: cannot note its map: %m", id->pid);
}

void map_index_remove(int directory, pid_t pid)
{
    AUTO_FREE char *name = xprintf("%d", pid);

    unlinkat(directory, name, 0);
}
