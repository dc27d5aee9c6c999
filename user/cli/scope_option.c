#include "cli/scope_option.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>

#include "base/io.h"
#include "base/text.h"
#include "capture/requirements.h"
#include "target/cgroup.h"

#define RING_SIZE_FREE (512 * KIB) /* what any user may lock */

static void check_is_process(pid_t pid)
{
    AUTO_FREE char *path = xprintf("/proc/%d/status", pid);
    AUTO_BUFFER struct buffer status = {};

    if (read_file_at(AT_FDCWD, path, &status, MIB) < 0) {
        log_message("-p %d: no such process; give the id of a running one", pid);
        exit(EXIT_FAILURE);
    }

    const char *line = strstr(status.data, "\nTgid:");
    long owner = line ? strtol(line + strlen("\nTgid:"), NULL, 10) : pid;

    if (owner != pid)
        exit_usage("-p %d: that is a thread of process %ld; give -p %ld", pid, owner, owner);
}

void scope_option_pids(struct process_scope *scope, const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    size_t before = scope->pids.count;
    pid_t pid;

    for (char *rest = copy, *word; (word = strsep(&rest, ", \t\n"));) {
        if (!*word)
            continue;
        if (parse_pid(word, &pid) < 0)
            exit_usage("-p %s: expected process ids", text);
        check_is_process(pid);
        VECTOR_PUSH(&scope->pids, pid);
    }
    if (scope->pids.count == before)
        exit_usage("-p is empty; expected process ids");
}

void scope_option_cgroup(struct process_scope *scope, const char *text)
{
    if (scope->cgroup)
        exit_usage("--cgroup is given twice; give one that holds both");
    scope->cgroup = cgroup_find(text);
    if (!scope->cgroup)
        exit_usage("--cgroup %s: expected " CGROUP_EXPECTED, text);
}

size_t scope_ring_size(size_t most)
{
    size_t size = most, cpus = sysconf(_SC_NPROCESSORS_ONLN);
    struct rlimit locked;

    if (requirements_has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &locked) < 0)
        return size;
    while (size > RING_SIZE_FREE && size * cpus >= locked.rlim_cur)
        size /= 2;
    return size;
}
