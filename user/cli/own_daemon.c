#include "cli/own_daemon.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scratch.h"
#include "cli/client.h"
#include "cli/process_code.h"
#include "daemon/run.h"

#define READY_POLL (5 * MILLISECOND)

static void become_daemon(const struct process_scope *scope, const word_list *options)
{
    word_list words = {};

    VECTOR_PUSH(&words, "jitsymd");
    VECTOR_PUSH(&words, xprintf("--run-dir=%s", client_run_directory));
    VECTOR_PUSH(&words, xprintf("--state-dir=%s", process_code_directory));
    VECTOR_PUSH(&words, "--no-maps");
    VECTOR_PUSH(&words, "--always-detail");
    VECTOR_FOREACH (pid, &scope->pids)
        VECTOR_PUSH(&words, xprintf("--pid=%d", *pid));
    if (scope->cgroup && !scope->pids.count)
        VECTOR_PUSH(&words, xprintf("--cgroup=%s", scope->cgroup));
    VECTOR_FOREACH (option, options)
        VECTOR_PUSH(&words, *option);
    VECTOR_PUSH(&words, NULL);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    unsetenv("NOTIFY_SOCKET");
    optind = 0;
    _exit(daemon_run((int)words.count - 1, (char **)words.items));
}

int own_daemon_start(struct own_daemon *daemon, const struct process_scope *scope,
                     const word_list *options)
{
    int r = make_scratch_directory(&daemon->directory);

    if (r < 0)
        return log_error(r, "cannot make a temporary directory: %m; set TMPDIR");
    client_run_directory = xprintf("%s/run", daemon->directory);
    process_code_directory = xprintf("%s/state", daemon->directory);

    pid_t pid = start_helper();

    if (pid == 0)
        become_daemon(scope, options);
    /* If it cannot start, it says why. */
    while (pid > 0 && !client_daemon_is_running())
        if (waitpid(pid, NULL, WNOHANG) != 0)
            return -ECHILD;
        else
            usleep(READY_POLL / MICROSECOND);
    daemon->pid = pid;
    return MIN(pid, 0);
}

void own_daemon_stop(struct own_daemon *daemon)
{
    if (daemon->pid > 0 && kill(daemon->pid, SIGTERM) == 0)
        reap(daemon->pid);
    daemon->pid = 0;
}

void own_daemon_free(struct own_daemon *daemon)
{
    own_daemon_stop(daemon);
    if (daemon->directory)
        remove_tree(daemon->directory);
    free(daemon->directory);
}
