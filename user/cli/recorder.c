#include "cli/recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client.h"
#include "daemon/run.h"

#define NOT_FOUND 127
#define NOT_EXECUTABLE 126
#define SIGNALLED 128
#define SCRIPT_LINE_MAX 256
#define READY_POLL (5 * MILLISECOND)

int reap(pid_t pid)
{
    int status;

    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return EXIT_FAILURE;
    return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
}

/*
 * A helper is out of the terminal's reach, so that we choose when it stops, and it dies with us.
 */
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

pid_t private_daemon_start(word_list *words)
{
    pid_t pid = start_child(true);

    if (pid == 0) {
        close_range(STDERR_FILENO + 1, ~0U, 0);
        unsetenv("NOTIFY_SOCKET");
        VECTOR_PUSH(words, NULL);
        optind = 0;
        _exit(daemon_run((int)words->count - 1, (char **)words->items));
    }
    /* If it cannot start, it says why. */
    while (pid > 0 && !client_daemon_is_running())
        if (waitpid(pid, NULL, WNOHANG) != 0 || usleep(READY_POLL / MICROSECOND) < 0)
            return -ECHILD;
    return pid;
}

static void become_perf(const char *const *words)
{
    execvp(getenv("PERF") ?: "perf", (char **)words);
    log_message("cannot run perf: %m; install it (linux-perf or linux-tools), or set PERF");
    _exit(NOT_FOUND);
}

bool recorder_can_compress(void)
{
    AUTO_BUFFER struct buffer text = {};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;

    pid_t pid = start_child(true);

    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        become_perf((const char *[]){"perf", "version", "--build-options", NULL});
    }
    close(ends[1]);
    read_to_end(ends[0], &text, MIB);
    close(ends[0]);
    BUFFER_ADD(&text, "");
    return pid > 0 && reap(pid) == 0 && strstr(text.data, "zstd: [ on");
}

int recorder_start(struct recorder *recorder, word_list *words, const word_list *last)
{
    char answer[sizeof("ack\n")];
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return log_error(last_error(), "cannot make a socket: %m");
    recorder->control = ends[0];
    recorder->pid = start_child(true);
    if (recorder->pid == 0) {
        VECTOR_PUSH(words, xprintf("--control=fd:%d,%d", dup(ends[1]), dup(ends[1])));
        VECTOR_FOREACH (word, last)
            VECTOR_PUSH(words, *word);
        VECTOR_PUSH(words, NULL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        become_perf(words->items);
    }
    close(ends[1]);
    if (recorder->pid < 0)
        return recorder->pid;
    /* It answers from its main loop, by when its events are on. */
    if (send(ends[0], "ping\n", strlen("ping\n"), MSG_NOSIGNAL) < 0 ||
        read(ends[0], answer, sizeof(answer)) <= 0)
        return log_error(-ECHILD, "perf record did not start (status %d)", reap(recorder->pid));
    return 0;
}

int recorder_stop(struct recorder *recorder)
{
    send(recorder->control, "stop\n", strlen("stop\n"), MSG_NOSIGNAL);

    int status = reap(recorder->pid);

    close_fd(&recorder->control);
    return status ? log_error(-ECHILD, "perf record failed (status %d)", status) : 0;
}
