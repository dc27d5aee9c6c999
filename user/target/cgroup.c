#include "target/cgroup.h"

#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/io.h"

#define CONTAINER_ID_SIZE 64

DEFINE_CLEANUP(FTS *, fts_close)

static bool is_cgroup(const char *path)
{
    struct statfs system;

    return statfs(path, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

const char *cgroup_name(const char *directory)
{
    for (const char *slash = directory; (slash = strchr(slash + 1, '/'));) {
        AUTO_FREE char *start = must_have(strndup(directory, slash - directory));

        if (is_cgroup(start))
            return slash;
    }
    return "/";
}

char *cgroup_find(const char *text)
{
    static const char *const roots[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/unified/"};

    for (size_t i = 0; i < ARRAY_SIZE(roots); i++) {
        AUTO_FREE char *path = xprintf("%s%s", roots[i], text);
        struct stat status;

        if (is_cgroup(path) && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            return realpath(path, NULL);
    }
    return NULL;
}

void cgroup_list_processes(const char *directory, pid_list *pids)
{
    AUTO(fts_close)
    FTS *tree = fts_open((char *[]){(char *)directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);

    for (const FTSENT *entry; tree && (entry = fts_read(tree));)
        if (strcmp(entry->fts_name, "cgroup.procs") == 0)
            pid_list_read(entry->fts_path, pids);
}

/* Container engines name a cgroup for the container's id. The innermost one counts. */
char *cgroup_container_of(pid_t pid)
{
    AUTO_FREE char *path = xprintf("/proc/%d/cgroup", pid);
    AUTO_BUFFER struct buffer text = {};
    const char *id = NULL;

    read_file_at(AT_FDCWD, path, &text, MIB);
    for (const char *at = text.data; *at;) {
        size_t digits = strspn(at, "0123456789abcdef");

        id = digits == CONTAINER_ID_SIZE ? at : id;
        at += MAX(digits, 1);
    }
    return id ? must_have(strndup(id, CONTAINER_ID_SIZE)) : NULL;
}
