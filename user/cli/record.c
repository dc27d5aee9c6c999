#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/own_daemon.h"
#include "cli/process_code.h"
#include "cli/record_plan.h"
#include "cli/recorder.h"
#include "cli/refusals.h"
#include "cli/verb.h"
#include "profile/held_files.h"
#include "profile/inject.h"

#define GATHER_PAUSE_MIN (20 * MILLISECOND)
#define GATHER_PAUSE_MAX SECOND
#define GATHER_REST 100    /* times what it took */
#define UNNAMED_TO_FAIL 10 /* samples; fewer may be of a process that ended before its probes */
#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@%"

/* One run of the command. */
struct recording {
    struct record_plan plan;
    struct held_command command;
    struct held_files files;
    sigset_t signals; /* that are blocked, and waited for */
};

/* perf's own targets, such as a user's processes, may be any process. */
static const struct process_scope *widest_scope(const struct record_plan *plan)
{
    static const struct process_scope all;

    return plan->has_other_target && !plan->is_wide ? &all : &plan->sampling.scope;
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {};

    return pid > 0 && waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

/* Returns when to do so again. A process maps most of its files as it starts. */
static struct timespec hold_files(struct recording *recording, uint64_t began)
{
    uint64_t before = clock_now();

    held_files_gather(&recording->files, widest_scope(&recording->plan));

    uint64_t pause = MAX(MIN(MAX((before - began) / 4, GATHER_PAUSE_MIN), GATHER_PAUSE_MAX),
                         GATHER_REST * (clock_now() - before));

    return (struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)};
}

/* Returns whether the user ended the wait, with a signal. `recorder` is 0 once that has ended. */
static bool await_end(struct recording *recording, pid_t recorder)
{
    pid_t command = recording->command.pid;
    uint64_t began = clock_now();
    siginfo_t info;

    while (!has_ended(command) && !has_ended(recorder)) {
        struct timespec pause = recorder ? hold_files(recording, began) : (struct timespec){};
        int number = sigtimedwait(&recording->signals, &info, recorder ? &pause : NULL);

        if (number < 0 || number == SIGCHLD)
            continue;
        /* What the terminal sends has reached the command already. */
        if (command > 0 && info.si_code != SI_KERNEL)
            kill(command, number);
        return true;
    }
    return false;
}

static int finish(struct recording *recording, const char *raw)
{
    const struct record_plan *plan = &recording->plan;
    AUTO_FREE char *old = xprintf("%s.old", plan->output);
    AUTO_CLOSE int input = verb_open_recording(raw);
    struct stat status;

    if (input < 0)
        return input;
    /* As perf record does. */
    if (lstat(plan->output, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
        rename(plan->output, old) < 0)
        return log_error(last_error(), "cannot rename %s to %s: %m", plan->output, old);

    struct naming_total total;
    int r = inject(&(struct inject_options){input, raw, plan->output, process_code_sync_journal,
                                            plan->split, .held = &recording->files,
                                            .ret_total = &total});

    if (r < 0)
        return r;
    unlink(raw);
    log_message("wrote %s; read it with perf report or jitsym report -i %s", plan->output,
                plan->output);

    /* Inspecting the files takes a while, so it is done only if names are missing. */
    bool has_refusal = (total.unnamed || !total.named) && refusals_log(&recording->files);

    if (!total.named && total.unnamed >= (has_refusal ? 1 : UNNAMED_TO_FAIL))
        return log_error(-ENODATA, "none of the %lu samples in JIT code has a name%s",
                         total.unnamed, has_refusal ? "" : "; see jitsym doctor PID");
    return 0;
}

static int salvage(const char *raw)
{
    AUTO_CLOSE int fd = open(raw, O_RDWR | O_CLOEXEC);
    int r = fd < 0 ? last_error() : perf_data_salvage(fd);

    if (r == -ENODATA) {
        log_message("nothing was recorded");
        unlink(raw);
    } else if (r < 0) {
        log_error(r, "cannot repair %s: %m", raw);
    }
    return r;
}

static char *quote(const char *word)
{
    struct buffer out = {};
    const char *mark = word[strspn(word, SHELL_SAFE)] ? "'" : "";

    buffer_add_text(&out, mark);
    for (; *word; word++)
        buffer_add_text(&out, *word == '\'' ? "'\\''" : (char[]){*word, '\0'});
    buffer_add(&out, mark, strlen(mark) + 1);
    return out.data;
}

static void tell_how_to_finish(const char *state_directory, const char *raw, const char *output)
{
    AUTO_FREE char *state = quote(state_directory), *in = quote(raw), *out = quote(output);

    log_message("what was recorded is kept; name it with: jitsym --state-dir %s inject -i %s -o %s",
                state, in, out);
}

static int start_daemon(struct record_plan *plan, struct own_daemon *daemon)
{
    if (client_daemon_is_running())
        return 0;
    if (plan->has_other_target && !plan->is_wide && !plan->by_pid)
        log_message("no jitsymd is running, so only the command and its descendants get names");
    VECTOR_PUSH(&plan->for_daemon, "--journal-size=64G");
    return own_daemon_start(daemon, &plan->sampling.scope, &plan->for_daemon);
}

/* One slow process must not cost the recording of a whole machine. */
static int await_names(const struct record_plan *plan)
{
    const pid_list *pids = &widest_scope(plan)->pids;
    int r = client_sync(pids->count ? pids : NULL, true, MINUTE);

    if (r != -EREMOTEIO || !plan->is_wide)
        return r;
    log_message("going on, although some JIT code may get no names");
    return 0;
}

static int start_recorder(const struct record_plan *plan, struct recorder *recorder,
                          const char *raw)
{
    static word_list words;

    if (!plan->for_perf)
        return recorder_start_sampler(recorder, &plan->sampling, raw);
    log_message("with %s perf records, so a stack ends at 64 KB and interpreted JavaScript and "
                "Python have no frames",
                plan->for_perf);
    words = record_plan_perf_words(plan, raw);
    return recorder_start_perf(recorder, &words);
}

/* `ret_ends_command` says that the command has served its purpose, or the user wants it ended. */
static int record(struct recording *recording, bool *ret_ends_command)
{
    struct record_plan *plan = &recording->plan;
    AUTO_FREE char *raw = xprintf("%s.%d.raw", plan->output, getpid());
    CLEANUP(own_daemon_free) struct own_daemon own_daemon = {};
    struct recorder recorder = {.control = -1};
    int r = start_daemon(plan, &own_daemon);

    r = r ?: await_names(plan);
    r = r ?: start_recorder(plan, &recorder, raw);
    if (r < 0) {
        unlink(raw);
        return r;
    }

    bool runs = !plan->command || held_command_release(&recording->command);

    if (!plan->command)
        log_message("recording; Ctrl-C ends it");

    bool interrupted = await_end(recording, recorder.pid);
    int failure = recorder_stop(&recorder);

    hold_files(recording, 0);
    *ret_ends_command = interrupted || (plan->by_pid && !failure);

    const char *state_directory = process_code_sync_journal(&plan->sampling.scope.pids);

    own_daemon_stop(&own_daemon);
    if (!runs) {
        unlink(raw);
        return 0;
    }
    r = (failure ? salvage(raw) : 0) ?: finish(recording, raw);
    if (r < 0 && access(raw, F_OK) == 0) {
        tell_how_to_finish(state_directory, raw, plan->output);
        free(TAKE(own_daemon.directory));
    }
    return failure ?: r;
}

static void block_signals(sigset_t *signals)
{
    struct sigaction hangup;

    sigemptyset(signals);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    /* Blocked, it would be queued even under nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(signals, SIGHUP);
    sigaddset(signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

static int run(int argc, char **argv)
{
    static struct recording recording = {.command.gate = -1};
    struct record_plan *plan = &recording.plan;
    struct held_command *held = &recording.command;

    record_plan_parse(argv, plan);
    block_signals(&recording.signals);
    if (geteuid() != 0 && client_daemon_is_running()) {
        log_message("the journal is root's; run this with sudo, or use plain perf record -g");
        return EXIT_FAILURE;
    }
    if (plan->command && held_command_start(held, plan->command) < 0)
        return EXIT_FAILURE;
    raise_descriptor_limit(); /* for the events and the files that are held, not for the command */
    if (!plan->by_pid && !plan->is_wide)
        VECTOR_PUSH(&plan->sampling.scope.pids, held->pid);

    bool ends_command = false;
    int r = record(&recording, &ends_command);
    bool was_let_go = held->gate < 0;

    held_files_free(&recording.files);
    held_command_free(held);
    if (held->pid > 0 && was_let_go && !has_ended(held->pid)) {
        if (ends_command) {
            kill(held->pid, SIGTERM);
        } else {
            log_message("the recording has ended, and %s runs on", plan->command[0]);
            while (await_end(&recording, 0))
                continue;
        }
    }
    sigprocmask(SIG_UNBLOCK, &recording.signals, NULL);

    int status = held->pid > 0 ? reap(held->pid) : EXIT_SUCCESS;

    return r < 0 ? EXIT_FAILURE : status;
}

const struct verb record_verb = {
    "record",
    "[-o FILE] [OPTION]... [-p PID | -a | --cgroup PATH] [-- COMMAND [ARGUMENT]...]",
    "Profile, and give each JIT sample the name of its instant",
    "It uses jitsymd if that is running, and otherwise serves what it records itself. It ends\n"
    "with the command, with the processes or on Ctrl-C, and exits with the command's status.\n"
    "If there is JIT code and none of it could be named, it exits with 1.\n"
    "With -p, -a or --cgroup, a command only sets how long it runs.\n\n"
    "  -o FILE            the recording (perf.data), with its names in FILE" IMAGES_SUFFIX "/;\n"
    "                     the one before becomes FILE.old\n"
    "  -p PID[,PID]...    running processes and their descendants (repeatable)\n"
    "  -a                 the whole machine\n"
    "  --cgroup PATH      a service or a container\n"
    "  -F HZ              samples a second (499)\n"
    "  --off-cpu          record where threads wait, in place of where they run\n"
    "  --split            give each micro-op of a trace a name of its own\n"
    "  --probe-under DIR  as for jitsymd, if none is running\n\n"
    "With any other option, such as -e TRACEPOINT or -g, perf record does the recording. PERF in\n"
    "the environment names another perf.\n",
    run,
};
