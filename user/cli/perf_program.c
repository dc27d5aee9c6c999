#include "cli/perf_program.h"

#include <fcntl.h>
#include <glob.h>

#include "base/io.h"
#include "base/log.h"
#include "cli/children.h"

#define UBUNTUS "/usr/lib/linux-tools/*/perf"

/* Returns whether it succeeded. `text` gets what it printed, and a NUL. */
static bool ask_version(const char *program, struct buffer *text)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;

    pid_t pid = start_helper();

    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        execlp(program, "perf", "version", "--build-options", NULL);
        _exit(NOT_FOUND);
    }
    close(ends[1]);
    read_to_end(ends[0], text, MIB);
    close(ends[0]);
    BUFFER_ADD(text, "");
    return pid > 0 && reap(pid) == 0;
}

static bool works(const char *program)
{
    AUTO_BUFFER struct buffer text = {};

    return ask_version(program, &text);
}

/*
 * Ubuntu's perf is a script, which fails unless the tools of the very kernel that is running are
 * installed. Those of any kernel will do.
 */
static char *find(void)
{
    CLEANUP(globfree) glob_t found = {};

    if (!getenv("PERF") && glob(UBUNTUS, 0, NULL, &found) == 0 && !works("perf"))
        for (size_t i = found.gl_pathc; i--;)
            if (works(found.gl_pathv[i]))
                return xstrdup(found.gl_pathv[i]);
    return xstrdup(getenv("PERF") ?: "perf");
}

void perf_program_become(const char *const *words)
{
    execvp(find(), (char **)words);
    log_message("cannot run perf: %m; install it (linux-perf or linux-tools), or set PERF");
    _exit(NOT_FOUND);
}

bool perf_program_can_compress(void)
{
    AUTO_FREE char *program = find();
    AUTO_BUFFER struct buffer text = {};

    return ask_version(program, &text) && strstr(text.data, "zstd: [ on");
}
