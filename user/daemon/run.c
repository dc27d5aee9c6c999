#include "daemon/run.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <zlib.h>

#include "base/fd_store.h"
#include "base/io.h"
#include "capture/requirements.h"
#include "daemon/control/sync.h"
#include "daemon/daemon.h"

#define STOP_TIME (3 * SECOND)
#define LOCK_PATIENCE SECOND
#define LOCK_POLL (10 * MILLISECOND)

struct program {
    struct options options;
    struct loop *loop;
    struct daemon daemon;
    struct io_watch terminated, interrupted;
    struct sync last_sync;
    struct timer trim;
};

/* Opens the directory for good, as the only daemon to use it. */
static int take_directory(const char *path, mode_t mode, const char *option)
{
    int directory = open_directory_at(AT_FDCWD, path, mode);
    int lock = directory < 0 ? -1 : openat(directory, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (lock < 0)
        return log_error(directory < 0 ? directory : last_error(),
                         "cannot use %s: %m; make it writable, or give another with %s", path,
                         option);
    /* One that has just been killed holds its lock until the kernel has taken out its probes. */
    for (uint64_t end = clock_now() + LOCK_PATIENCE;
         flock(lock, LOCK_EX | LOCK_NB) < 0 && clock_now() < end;)
        usleep(LOCK_POLL / MICROSECOND);
    if (flock(lock, LOCK_EX | LOCK_NB) < 0)
        return log_error(
            -EBUSY, "another jitsymd is already using %s; see jitsym status, or stop it", path);
    return directory;
}

static void on_last_sync(struct sync *sync, const struct pending *stalled)
{
    if (stalled)
        log_message("pid %d: stopping while still %s", stalled->pid, stalled->what);
    loop_exit(CONTAINER_OF(sync, struct program, last_sync)->loop);
}

static void begin_stopping(struct program *program)
{
    if (program->last_sync.done)
        return;
    sd_notify(false, "STOPPING=1");
    discovery_stop(&program->daemon.discovery);
    program->last_sync.done = on_last_sync;
    sync_start(&program->last_sync, &program->daemon.view, STOP_TIME);
}

static void on_terminated(struct io_watch *watch, uint32_t events)
{
    begin_stopping(CONTAINER_OF(watch, struct program, terminated));
}

static void on_interrupted(struct io_watch *watch, uint32_t events)
{
    begin_stopping(CONTAINER_OF(watch, struct program, interrupted));
}

/* Before any thread is started, since each inherits the mask. SIGIO tells of a broken lease. */
static int take_signals(struct program *program)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGIO);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    program->terminated.ready = on_terminated;
    program->interrupted.ready = on_interrupted;
    return io_watch_start_signal(&program->terminated, program->loop, SIGTERM)
               ?: io_watch_start_signal(&program->interrupted, program->loop, SIGINT);
}

/*
 * Probes that were put in under another --probe-under, or without --polled, are not taken over.
 * With --on-demand none are, since whoever wanted them is not known to the new daemon.
 */
static uint32_t scope_digest(const struct options *options)
{
    uint32_t digest = options->on_demand ? (uint32_t)clock_now() | 2 : options->polled;

    VECTOR_FOREACH (path, &options->probe_under)
        digest = crc32(digest, (const void *)*path, strlen(*path) + 1);
    return digest;
}

static int start(struct program *program)
{
    const struct options *options = &program->options;
    struct kernel *kernel;
    struct reason reason;
    int r;

    for (const struct requirement *requirement = requirements; requirement->name; requirement++) {
        r = requirement->check(&reason);
        if (r < 0)
            return log_error(r, "%s", reason.text);
        if (r == REQUIREMENT_ADVISES)
            log_message("%s", reason.text);
    }
    /* With --pid the scope is the descendants as they were seen, which cannot be handed over. */
    if (options->kernel.pids.count == 0)
        fd_store_start();
    umask(022);
    raise_descriptor_limit();

    r = take_directory(options->run_directory, 0755, "--run-dir");

    int state = r < 0 ? r : take_directory(options->state_directory, 0700, "--state-dir");

    if (state < 0)
        return state;
    if ((r = loop_new(&program->loop) ?: take_signals(program)) < 0)
        return log_error(r, "cannot set up the event loop: %m");
    if ((r = kernel_start(&options->kernel, scope_digest(options), &kernel, &reason)) < 0)
        return log_error(r, "%s", reason.text);
    return daemon_start(&program->daemon, options, program->loop, kernel, state);
}

/* What libbpf, a rundown or an ended process needed would otherwise stay in glibc's arenas. */
static void return_memory(struct timer *timer)
{
    malloc_trim(0);
    timer_after(timer, MINUTE);
}

int daemon_run(int argc, char **argv)
{
    static struct program program; /* workers may still use it after this returns */

    options_parse(argc, argv, &program.options);
    log_verbose = program.options.verbose;
    /* Left alone, glibc raises both, and each thread's arena then stays at its largest size. */
    mallopt(M_MMAP_THRESHOLD, MIB);
    mallopt(M_TRIM_THRESHOLD, 2 * MIB);
    if (start(&program) < 0)
        return EXIT_FAILURE;
    program.trim = (struct timer){program.loop, return_memory};
    return_memory(&program.trim);
    log_at(LOG_INFO, "ready");
    sd_notify(false, "READY=1");

    int r = loop_run(program.loop);

    daemon_stop(&program.daemon);
    if (r < 0)
        log_error(r, "the event loop failed: %m");
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
