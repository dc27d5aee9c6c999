#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/scratch.h"
#include "base/text.h"
#include "capture/requirements.h"
#include "cli/client.h"
#include "cli/process_code.h"
#include "cli/recorder.h"
#include "cli/verb.h"
#include "formats/perf_data.h"
#include "profile/held_files.h"
#include "profile/inject.h"

#define BUFFER_SIZE (16 * MIB)       /* perf's, for each CPU */
#define BUFFER_SIZE_FREE (512 * KIB) /* what any user may lock */
#define GATHER_PAUSE_MIN (20 * MILLISECOND)
#define GATHER_PAUSE_MAX SECOND
#define GATHER_REST 100                /* times what it took */
#define FLAG_LETTERS "abBdgiNnPqRsTvW" /* perf's options that take no value */

struct plan {
    const char *output, *pids; /* `pids` has commas, as perf takes them */
    char **command;
    word_list given, perf, daemon; /* options for perf: the user's, and ours, which go first */
    pid_list targets;
    struct held_files files;
    bool by_pid, split;
};

/* The value of -x VALUE, -xVALUE, --name VALUE or --name=VALUE, if that stands at argv[*i]. */
static const char *value_of(char **argv, int *i, const char *letter, const char *name)
{
    const char *joined = letter ? text_after(argv[*i], letter) : NULL;
    const char *rest = text_after(argv[*i], name);

    if (joined && *joined)
        return joined;
    if (rest && *rest == '=')
        return rest + 1;
    if (!joined && !(rest && !*rest))
        return NULL;
    if (!argv[++*i])
        exit_usage("%s needs a value; see jitsym record --help", argv[*i - 1]);
    return argv[*i];
}

/* Leaves -p of -gp, and likewise -o. */
static void split_bundle(char **word, struct plan *plan)
{
    int flags = **word == '-' ? (int)strspn(*word + 1, FLAG_LETTERS) : 0;
    const char *rest = *word + 1 + flags;

    if (flags && (*rest == 'p' || *rest == 'o')) {
        VECTOR_PUSH(&plan->given, xprintf("%.*s", 1 + flags, *word));
        *word = xprintf("-%s", rest);
    }
}

/* Most options are perf's, and only perf knows which of them take a value. */
static void parse(char **argv, struct plan *plan)
{
    const char *value;

    VECTOR_PUSH(&plan->perf, "perf");
    VECTOR_PUSH(&plan->perf, "record");
    /* perf 6.1 dies when it looks for the line of a sample in a BPF program, such as a probe's. */
    VECTOR_PUSH(&plan->perf, "--no-bpf-event");
    VECTOR_PUSH(&plan->daemon, "jitsymd");
    for (int i = 1; argv[i] && !plan->command; i++) {
        split_bundle(&argv[i], plan);
        if (text_equal(argv[i], "--") && argv[i + 1])
            plan->command = argv + i + 1;
        else if (text_equal(argv[i], "--help") || text_equal(argv[i], "-h"))
            verb_help();
        else if (text_equal(argv[i], "--split"))
            plan->split = true;
        else if ((value = value_of(argv, &i, "-o", "--output")))
            plan->output = value;
        else if ((value = value_of(argv, &i, "-p", "--pid")))
            plan->pids = value;
        else if ((value = value_of(argv, &i, NULL, "--probe-under")))
            VECTOR_PUSH(&plan->daemon, xprintf("--probe-under=%s", value));
        else if (!text_equal(argv[i], "--"))
            VECTOR_PUSH(&plan->given, argv[i]);
    }
    plan->by_pid = plan->pids;
    if (!plan->command && !plan->pids)
        exit_usage("give -p PID, or a command after --; see jitsym record --help");
    if (text_equal(plan->output, "-"))
        exit_usage("-o - would mix with the command's output; give a file");
}

/* Whether one of perf's options is given: by one of `letters`, also in a bundle, or by `name`. */
static bool is_given(const struct plan *plan, const char *letters, const char *name)
{
    VECTOR_FOREACH (word, &plan->given) {
        if (text_after(*word, name))
            return true;
        if ((*word)[0] != '-')
            continue;
        /* The first letter that takes a value ends a bundle. */
        for (const char *letter = *word + 1; *letter && *letter != '-'; letter++) {
            if (strchr(letters, *letter))
                return true;
            if (!strchr(FLAG_LETTERS, *letter))
                break;
        }
    }
    return false;
}

static size_t buffer_size(void)
{
    size_t size = BUFFER_SIZE, cpus = sysconf(_SC_NPROCESSORS_ONLN);
    struct rlimit locked;

    if (requirements_has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &locked) < 0)
        return size;
    while (size > BUFFER_SIZE_FREE && size * cpus >= locked.rlim_cur)
        size /= 2;
    return size;
}

/* As much of the stack as a sample can hold. Such samples are large, and compress very well. */
static void ask_for_stacks(struct plan *plan)
{
    VECTOR_PUSH(&plan->perf, "--call-graph=dwarf,65528");
    if (!is_given(plan, "F", "--freq") && !is_given(plan, "c", "--count"))
        VECTOR_PUSH(&plan->perf, "--freq=499");
    if (!is_given(plan, "m", "--mmap-pages"))
        VECTOR_PUSH(&plan->perf, xprintf("--mmap-pages=%zuK", buffer_size() / KIB));
    if (!is_given(plan, "z", "--compression-level") && recorder_can_compress())
        VECTOR_PUSH(&plan->perf, "--compression-level=1");
}

static bool has_other_target(const struct plan *plan)
{
    return is_given(plan, "a", "--all-cpus") || is_given(plan, "C", "--cpu") ||
           is_given(plan, "G", "--cgroup") || is_given(plan, "t", "--tid") ||
           is_given(plan, "u", "--uid");
}

static void complete_perf_options(struct plan *plan, const char *raw)
{
    if (!is_given(plan, "g", "--call-graph"))
        ask_for_stacks(plan);
    if (!is_given(plan, "k", "--clockid"))
        VECTOR_PUSH(&plan->perf, "--clockid=mono");
    if (plan->by_pid || !has_other_target(plan))
        VECTOR_PUSH(&plan->perf, xprintf("--pid=%s", plan->pids));
    VECTOR_PUSH(&plan->perf, xprintf("--output=%s", raw));
}

static void add_pids(struct plan *plan)
{
    AUTO_FREE char *pids = xstrdup(plan->pids);
    pid_t pid;

    for (char *rest = pids, *word; (word = strsep(&rest, ","));) {
        if (parse_pid(word, &pid) < 0)
            exit_usage("-p %s: expected process ids", plan->pids);
        if (kill(pid, 0) < 0 && errno == ESRCH) {
            log_message("-p %d: no such process; give the id of a running one", pid);
            exit(EXIT_FAILURE);
        }
        VECTOR_PUSH(&plan->daemon, xprintf("--pid=%d", pid));
        VECTOR_PUSH(&plan->targets, pid);
    }
}

/* A daemon of our own, which serves only what is recorded and leaves nothing behind. */
struct own_daemon {
    pid_t pid;
    char *directory;
};

static void own_daemon_stop(struct own_daemon *own_daemon)
{
    if (own_daemon->pid > 0 && kill(own_daemon->pid, SIGTERM) == 0)
        reap(own_daemon->pid);
    own_daemon->pid = 0;
}

static void own_daemon_free(struct own_daemon *own_daemon)
{
    own_daemon_stop(own_daemon);
    if (own_daemon->directory)
        remove_tree(own_daemon->directory);
    free(own_daemon->directory);
}

static int own_daemon_start(struct own_daemon *own_daemon, struct plan *plan)
{
    int r = make_scratch_directory(&own_daemon->directory);

    if (r < 0)
        return log_error(r, "cannot make a temporary directory: %m; set TMPDIR");
    if (!plan->by_pid && has_other_target(plan))
        log_message("no jitsymd is running, so only the command and its descendants get names");
    client_run_directory = xprintf("%s/run", own_daemon->directory);
    process_code_directory = xprintf("%s/state", own_daemon->directory);
    VECTOR_PUSH(&plan->daemon, xprintf("--run-dir=%s", client_run_directory));
    VECTOR_PUSH(&plan->daemon, xprintf("--state-dir=%s", process_code_directory));
    VECTOR_PUSH(&plan->daemon, "--journal-size=64G");
    VECTOR_PUSH(&plan->daemon, "--no-maps");
    VECTOR_PUSH(&plan->daemon, "--always-detail");
    own_daemon->pid = private_daemon_start(&plan->daemon);
    return MIN(own_daemon->pid, 0);
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {};

    return pid > 0 && waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

/* Returns when to do so again. A process maps most of its files as it starts. */
static struct timespec hold_files(struct plan *plan, uint64_t began)
{
    uint64_t before = clock_now();

    held_files_gather(&plan->files, has_other_target(plan) ? NULL : &plan->targets);

    uint64_t pause = MAX(MIN(MAX((before - began) / 4, GATHER_PAUSE_MIN), GATHER_PAUSE_MAX),
                         GATHER_REST * (clock_now() - before));

    return (struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)};
}

/* Returns whether the user ended the wait, with a signal. `perf` is 0 once the recording has ended.
 */
static bool await_end(struct plan *plan, const sigset_t *signals, pid_t command, pid_t perf)
{
    uint64_t began = clock_now();
    siginfo_t info;

    while (!has_ended(command) && !has_ended(perf)) {
        struct timespec pause = perf ? hold_files(plan, began) : (struct timespec){};
        int number = sigtimedwait(signals, &info, perf ? &pause : NULL);

        if (number < 0 || number == SIGCHLD)
            continue;
        /* What the terminal sends has reached the command already. */
        if (command > 0 && info.si_code != SI_KERNEL)
            kill(command, number);
        return true;
    }
    return false;
}

static int finish(struct plan *plan, const char *raw)
{
    AUTO_FREE char *old = xprintf("%s.old", plan->output);
    AUTO_CLOSE int input = verb_open_recording(raw);
    struct stat status;

    if (input < 0)
        return input;
    /* As perf record does. */
    if (lstat(plan->output, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
        rename(plan->output, old) < 0)
        return log_error(last_error(), "cannot rename %s to %s: %m", plan->output, old);

    int r = inject(&(struct inject_options){input, raw, plan->output, process_code_sync_journal,
                                            plan->split, .held = &plan->files});

    if (r < 0)
        return r;
    unlink(raw);
    log_message("wrote %s; read it with perf report or jitsym report -i %s", plan->output,
                plan->output);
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

/*
 * `ret_ends_command` says whether the command has served its purpose, or the user wants it ended.
 */
static int record(struct plan *plan, struct held_command *held, const sigset_t *signals,
                  bool *ret_ends_command)
{
    AUTO_FREE char *raw = xprintf("%s.%d.raw", plan->output, getpid());
    CLEANUP(own_daemon_free) struct own_daemon own_daemon = {};
    struct recorder recorder = {.control = -1};
    int r = client_daemon_is_running() ? 0 : own_daemon_start(&own_daemon, plan);

    complete_perf_options(plan, raw);
    r = r ?: client_sync(has_other_target(plan) ? NULL : &plan->targets, true, MINUTE) ?: recorder_start(&recorder, &plan->perf, &plan->given);
    if (r < 0) {
        unlink(raw);
        return r;
    }

    bool runs = !plan->command || held_command_release(held);

    if (!plan->command)
        log_message("recording; Ctrl-C ends it");

    bool interrupted = await_end(plan, signals, held->pid, recorder.pid);
    int failure = recorder_stop(&recorder);

    hold_files(plan, 0);
    *ret_ends_command = interrupted || (plan->by_pid && !failure);

    const char *state_directory = process_code_sync_journal(&plan->targets);

    own_daemon_stop(&own_daemon);
    if (!runs) {
        unlink(raw);
        return 0;
    }
    r = (failure ? salvage(raw) : 0) ?: finish(plan, raw);
    if (r < 0 && access(raw, F_OK) == 0) {
        log_message("what was recorded is kept; name it with: jitsym --state-dir %s inject -i %s "
                    "-o %s",
                    state_directory, raw, plan->output);
        free(TAKE(own_daemon.directory));
    }
    return failure ?: r;
}

static int run(int argc, char **argv)
{
    static struct plan plan = {.output = "perf.data"};
    CLEANUP(held_command_free) struct held_command held = {.gate = -1};
    struct sigaction hangup;
    sigset_t signals;

    parse(argv, &plan);
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    /* Blocked, it would be queued even under nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (geteuid() != 0 && client_daemon_is_running()) {
        log_message("the journal is root's; run this with sudo, or use plain perf record -g");
        return EXIT_FAILURE;
    }
    if (plan.command && held_command_start(&held, plan.command) < 0)
        return EXIT_FAILURE;
    raise_descriptor_limit(); /* for the files that are held, and not for the command */
    plan.pids = plan.pids ?: xprintf("%d", held.pid);
    add_pids(&plan);

    bool ends_command = false;
    int r = record(&plan, &held, &signals, &ends_command);
    bool was_let_go = held.gate < 0;

    held_files_free(&plan.files);
    held_command_free(&held);
    if (held.pid > 0 && was_let_go && !has_ended(held.pid)) {
        if (ends_command) {
            kill(held.pid, SIGTERM);
        } else {
            log_message("the recording has ended, and %s runs on", plan.command[0]);
            while (await_end(&plan, &signals, held.pid, 0))
                continue;
        }
    }
    sigprocmask(SIG_UNBLOCK, &signals, NULL);

    int status = held.pid > 0 ? reap(held.pid) : EXIT_SUCCESS;

    return r < 0 ? EXIT_FAILURE : status;
}

const struct verb record_verb = {
    "record",
    "[-o FILE] [OPTION]... (-p PID | -- COMMAND [ARGUMENT]...)",
    "Profile with perf, and give each JIT sample the name of its instant",
    "It uses jitsymd if that is running, and otherwise serves the given processes and their\n"
    "descendants itself. It ends with the command, with the process or on Ctrl-C, and exits with\n"
    "the command's status. With both -p and a command, the command only sets how long it runs.\n\n"
    "  -o FILE            the recording (perf.data), with its names in FILE" IMAGES_SUFFIX "/;\n"
    "                     the one before becomes FILE.old\n"
    "  -p PID[,PID]...    profile running processes\n"
    "  --split            give each micro-op of a trace a name of its own\n"
    "  --probe-under DIR  as for jitsymd, if none is running\n\n"
    "Other options go to perf record. Unless -g or --call-graph is among them, it copies 64 KB\n"
    "of stack 499 times a second, and unwinds that. PERF in the environment names another perf.\n",
    run,
};
