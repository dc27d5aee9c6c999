#include "cli/children.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/text.h"

#define NOT_EXECUTABLE 126
#define SIGNALLED 128
#define SCRIPT_LINE_MAX 256

int reap(pid_t pid)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return EXIT_FAILURE;
    return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

static pid_t start_child(bool is_helper)
{
    fflush(NULL);

    pid_t pid = fork();
    sigset_t none;

    if (pid != 0)
        return pid < 0 ? log_error(last_error(), "cannot fork: %m") : pid;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (is_helper) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    }
    return 0;
}

static int open_program(const char *name)
{
    AUTO_FREE char *directories = xstrdup(strchr(name, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin");
    struct stat status;

    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xprintf("%s%s%s", directory, directory[0] ? "/" : "", name);

        if ((!directory[0] || access(path, X_OK) == 0) && stat(path, &status) == 0 &&
            S_ISREG(status.st_mode))
            return open(path, O_RDONLY | O_CLOEXEC);
    }
    return -1;
}

/* A probe put in for this process outlasts its exec. A script stands for its interpreter. */
static void show_executable(const char *name)
{
    AUTO_CLOSE int fd = open_program(name);
    char line[SCRIPT_LINE_MAX] = "", *rest;

    if (pread(fd, line, sizeof(line) - 1, 0) > 2 && text_after(line, "#!")) {
        line[strcspn(line, "\n")] = '\0';
        name = strtok_r(line + 2, " \t", &rest) ?: "";
        if (text_equal(basename(name), "env"))
            name = strtok_r(NULL, " \t", &rest) ?: "";
        close_fd(&fd);
        fd = open_program(name);
    }
    if (mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) == MAP_FAILED)
        log_debug("cannot map %s: %m", name);
}

int held_command_start(struct held_command *held, char **command)
{
    int ends[2];
    char byte = 0;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return log_error(last_error(), "cannot make a socket: %m");
    held->gate = ends[0];
    held->pid = start_child(false);
    if (held->pid == 0) {
        close(ends[0]);
        show_executable(command[0]);
        show_executable(getenv("INTEL_JIT_PROFILER64") ?: "");
        if (write(ends[1], &byte, 1) != 1 || read(ends[1], &byte, 1) != 1)
            _exit(EXIT_FAILURE);
        execvp(command[0], command);

        int r = log_error(last_error(), "cannot run %s: %m", command[0]);

        send(ends[1], &byte, 1, MSG_NOSIGNAL);
        _exit(r == -ENOENT ? NOT_FOUND : NOT_EXECUTABLE);
    }
    close(ends[1]);
    return held->pid < 0 ? held->pid : read(held->gate, &byte, 1) == 1 ? 0 : -ECHILD;
}

bool held_command_release(struct held_command *held)
{
    AUTO_CLOSE int gate = TAKE_FD(held->gate);
    char byte;

    send(gate, "", 1, MSG_NOSIGNAL);
    return read(gate, &byte, 1) != 1;
}

void held_command_free(struct held_command *held)
{
    if (held->gate >= 0)
        shutdown(held->gate, SHUT_RDWR);
    close_fd(&held->gate);
}

pid_t start_helper(void)
{
    return start_child(true);
}
