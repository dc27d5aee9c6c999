#include "target/pid_list.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"

#define LIST_SIZE_MAX (64 * MIB)

int pid_list_parse(const char *text, pid_list *pids, struct reason *reason)
{
    AUTO_FREE char *copy = xstrdup(text);
    size_t before = pids->count;

    for (char *rest = copy, *word; (word = strtok_r(rest, ", \t\r\n", &rest));)
        if (parse_pid(word, VECTOR_PUSH(pids, 0)) < 0)
            return refuse(reason, -EINVAL, "expected a process id, and %s is none", word);
    return pids->count == before ? refuse(reason, -EINVAL, "it is empty; expected process ids") : 0;
}

static int check_is_process(pid_t pid, struct reason *reason)
{
    AUTO_FREE char *path = xprintf("/proc/%d/status", pid);
    AUTO_BUFFER struct buffer status = {};

    if (read_file_at(AT_FDCWD, path, &status, MIB) < 0)
        return refuse(reason, -ESRCH, "no such process as %d; give the id of a running one", pid);

    const char *line = strstr(status.data, "\nTgid:");
    long owner = line ? strtol(line + strlen("\nTgid:"), NULL, 10) : pid;

    return owner == pid ? 0
                        : refuse(reason, -EINVAL, "%d is a thread of process %ld; give %ld", pid,
                                 owner, owner);
}

int pid_list_parse_running(const char *text, pid_list *pids, struct reason *reason)
{
    size_t first = pids->count;
    int r = pid_list_parse(text, pids, reason);

    for (size_t i = first; r == 0 && i < pids->count; i++)
        r = check_is_process(pids->items[i], reason);
    return r;
}

void pid_list_read(const char *path, pid_list *pids)
{
    AUTO_BUFFER struct buffer text = {};
    pid_t pid;

    read_file_at(AT_FDCWD, path, &text, LIST_SIZE_MAX);
    for (char *rest = text.data, *word; (word = strsep(&rest, " \n"));)
        if (parse_pid(word, &pid) == 0)
            VECTOR_PUSH(pids, pid);
}

static void list_entries(const char *directory, pid_list *pids)
{
    AUTO(closedir) DIR *listing = opendir(directory);
    pid_t pid;

    for (struct dirent *entry; listing && (entry = readdir(listing));)
        if (parse_pid(entry->d_name, &pid) == 0)
            VECTOR_PUSH(pids, pid);
}

void pid_list_processes(pid_list *pids)
{
    list_entries("/proc", pids);
}

void pid_list_threads(pid_t pid, pid_list *threads)
{
    AUTO_FREE char *directory = xprintf("/proc/%d/task", pid);

    list_entries(directory, threads);
}

void pid_list_add_descendants(pid_list *pids)
{
    AUTO_FREE uint8_t *seen = must_have(calloc(1, PID_LIMIT / NBBY));
    size_t kept = 0;

    for (size_t i = 0; i < pids->count; i++) {
        AUTO_VECTOR pid_list threads = {};
        pid_t pid = pids->items[i];

        if ((size_t)pid >= PID_LIMIT || isset(seen, pid))
            continue;
        setbit(seen, pid);
        pids->items[kept++] = pid;
        pid_list_threads(pid, &threads);
        VECTOR_FOREACH (thread, &threads) {
            AUTO_FREE char *path = xprintf("/proc/%d/task/%d/children", pid, *thread);

            pid_list_read(path, pids);
        }
    }
    pids->count = kept;
}
