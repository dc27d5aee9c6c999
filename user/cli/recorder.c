#include "cli/recorder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/perf_program.h"
#include "formats/perf_writer.h"
#include "sampler/sampler.h"

/* Short, since the sampler has to read an interpreted function while that still exists. */
#define DRAIN_INTERVAL (20 * MILLISECOND)

/* In the child it returns 0, and `control` is the child's end. */
static pid_t start(struct recorder *recorder, const char *name)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return log_error(last_error(), "cannot make a socket: %m");

    pid_t pid = start_helper();

    *recorder = (struct recorder){pid, ends[pid == 0], name};
    close(ends[pid != 0]);
    return pid;
}

/* perf answers from its main loop, by when its events are on. The sampler does as perf does. */
static int await_start(struct recorder *recorder)
{
    char answer[sizeof("ack\n")];

    if (send(recorder->control, "ping\n", strlen("ping\n"), MSG_NOSIGNAL) < 0 ||
        read(recorder->control, answer, sizeof(answer)) <= 0)
        return log_error(-ECHILD, "%s did not start (status %d)", recorder->name,
                         reap(recorder->pid));
    return 0;
}

static int write_samples(struct sampler *sampler, int control, int fd)
{
    struct sampling_events *events = sampler_events(sampler);
    CLEANUP(perf_writer_free) struct perf_writer writer;
    AUTO_BUFFER struct buffer records = {};
    char ping[sizeof("ping\n") - 1];
    int r = perf_writer_begin(&writer, fd, &events->attr, events->name);

    r = r
            ?: read(control, ping, sizeof(ping)) > 0 ? write_all(control, "ack\n", strlen("ack\n"))
                                                     : -EPIPE;
    for (bool ends = false; r == 0 && !ends;) {
        ends = sampling_events_wait(events, control, DRAIN_INTERVAL) ||
               sampling_events_have_ended(events);
        records.size = 0;
        (ends ? sampler_finish : sampler_drain)(sampler, &records);
        if (records.size || ends)
            r = perf_writer_add(&writer, &records);
    }
    return r ?: perf_writer_finish(&writer);
}

static int run_sampler(const struct sampler_options *options, int control, const char *raw)
{
    AUTO_CLOSE int fd = open(raw, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO(sampler_free) struct sampler *sampler = NULL;
    struct reason reason;
    int r = fd < 0 ? last_error() : sampler_open(options, &sampler, &reason);

    if (r < 0 && fd >= 0)
        return log_error(r, "%s", reason.text);
    r = r ?: write_samples(sampler, control, fd);
    return r < 0 ? log_error(r, "cannot write %s: %m", raw) : 0;
}

int recorder_start_sampler(struct recorder *recorder, const struct sampler_options *options,
                           const char *raw)
{
    pid_t pid = start(recorder, "the sampler");

    if (pid == 0) {
        prctl(PR_SET_NAME, "sampler");
        _exit(run_sampler(options, recorder->control, raw) < 0);
    }
    return pid < 0 ? pid : await_start(recorder);
}

int recorder_start_perf(struct recorder *recorder, word_list *words)
{
    pid_t pid = start(recorder, "perf record");

    if (pid == 0) {
        VECTOR_PUSH(words,
                    xprintf("--control=fd:%d,%d", dup(recorder->control), dup(recorder->control)));
        VECTOR_PUSH(words, NULL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        perf_program_become(words->items);
    }
    return pid < 0 ? pid : await_start(recorder);
}

int recorder_stop(struct recorder *recorder)
{
    send(recorder->control, "stop\n", strlen("stop\n"), MSG_NOSIGNAL);

    int status = reap(recorder->pid);

    close_fd(&recorder->control);
    return status ? log_error(-ECHILD, "%s failed (status %d)", recorder->name, status) : 0;
}
