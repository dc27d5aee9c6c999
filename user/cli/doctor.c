#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/requirements.h"
#include "cli/client.h"
#include "cli/status.h"
#include "cli/verb.h"
#include "runtimes/runtime.h"
#include "runtimes/unserved_jits.h"

#define INDENT "      "

enum verdict {
    GOOD,
    NOTE,
    BAD,
};

static bool failed;

PRINTF(2) static void say(enum verdict verdict, const char *format, ...)
{
    static const char *const labels[] = {[GOOD] = "ok", [NOTE] = "note", [BAD] = "FAIL"};
    char raw[2 * PATH_MAX], clean[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof(raw), format, arguments);
    va_end(arguments);
    text_clean(clean, sizeof(clean), raw, strlen(raw));
    printf("%-5s %s\n", labels[verdict], clean);
    failed |= verdict == BAD;
}

static void check_machine(bool daemon_runs)
{
    struct reason reason;

    for (const struct requirement *requirement = requirements; requirement->name; requirement++) {
        int r = requirement->check(&reason);

        if (r == 0)
            say(GOOD, "%s", requirement->name);
        else if (r == REQUIREMENT_ADVISES)
            say(NOTE, "%s: %s", requirement->name, reason.text);
        else if (r < 0 && (r != -EPERM || !daemon_runs))
            say(BAD, "%s: %s", requirement->name, reason.text);
    }
    if (daemon_runs)
        say(GOOD, "jitsymd is running");
    else
        say(NOTE, "jitsymd is not running; start it with: sudo jitsymd");
}

/* Returns how many runtimes the file holds. */
static int check_file(int fd, int root, const char *path, struct reason *reason)
{
    AUTO(elf_file_free) struct elf_file *file = NULL;
    AUTO_VECTOR build_list builds = {};
    int r = elf_file_open(fd, &file, reason);

    if (r < 0)
        return r;
    builds_inspect_in(root, runtimes, runtime_count, file, &builds);
    VECTOR_FOREACH (item, &builds) {
        struct build *build = *item;

        if (build_is_supported(build))
            say(GOOD, "%s: %s%s%s is supported", path, build->runtime->name,
                build->version.text[0] ? " " : "", build->version.text);
        else
            say(BAD, "%s: %s is not supported: %s", path, build->runtime->name,
                build->refusal.text);
        if (build->unhooked.text[0] && build_is_supported(build))
            say(NOTE, "it is polled: %s", build->unhooked.text);
        if (build->advice.text[0])
            say(NOTE, "%s", build->advice.text);
        build_free(build);
    }
    return (int)builds.count;
}

static void check_path(const char *path)
{
    struct stat status;
    struct reason reason;

    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        say(BAD, "%s is not a regular file; give a program, a library or a pid", path);
        return;
    }

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? last_error() : 0;
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    int found = error ? refuse(&reason, error, "%m") : check_file(fd, root, path, &reason);

    if (found < 0)
        say(BAD, "%s: %s; give a program, a library or a pid", path, reason.text);
    else if (found == 0)
        say(BAD,
            "%s holds no runtime that jitsymd knows; if it is a launcher, give the pid of the "
            "running program",
            path);
}

static int open_mapping(struct target *target, const struct mapping *mapping)
{
    int fd = target_open_mapped(target, mapping->start, mapping->end);

    /* /proc/PID/map_files is not for ordinary users. */
    return fd == -EPERM ? open(mapping->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : fd;
}

static int check_mappings(pid_t pid)
{
    CLEANUP(target_close)
    struct target target = {.id.pid = pid, .deadline = NEVER};
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    const char *previous = "";
    struct reason reason;
    int found = target_mappings(&target, &mappings);
    AUTO_CLOSE int root = target_open_path(&target, "/", O_PATH);
    const char *advice =
        mapping_list_has_made_code(&mappings) ? unserved_jit_advice_among(&mappings) : NULL;

    VECTOR_FOREACH (mapping, &mappings) {
        if (!mapping->executable || mapping->path[0] != '/' || text_equal(mapping->path, previous))
            continue;

        AUTO_CLOSE int fd = open_mapping(&target, mapping);
        int r = fd < 0 ? 0 : check_file(fd, root, mapping->path, &reason);

        found += MAX(r, 0);
        previous = mapping->path;
    }
    if (advice)
        say(NOTE, "%s", advice);
    return found;
}

static void check_service(pid_t pid)
{
    AUTO(json_decref) json_t *status = NULL;
    const json_t *process;
    size_t i;

    client_sync(&(pid_list){&pid, 1}, false, 5 * SECOND);
    failed |= client_status(&status) < 0;
    json_array_foreach (json_object_get(status, "processes"), i, process) {
        if (number_of(process, "pid") != pid)
            continue;

        bool unwritten = text_of(json_object_get(process, "map"), "error")[0];
        bool is_named =
            json_is_true(json_object_get(process, "complete")) && number_of(process, "symbols");

        say(unwritten  ? BAD
            : is_named ? GOOD
                       : NOTE,
            "jitsymd has %lld symbols of pid %d", number_of(process, "symbols"), pid);
        status_print_remarks(process, INDENT);
        return;
    }
    say(BAD,
        "jitsymd does not serve pid %d; see its --pid, --cgroup, --probe-under and --runtime, "
        "and the files in jitsym status",
        pid);
}

static void check_process(pid_t pid, bool daemon_runs)
{
    int found = check_mappings(pid);

    if (found == -ESRCH)
        say(BAD, "pid %d: no such process; give the id of a running one", pid);
    else if (found < 0)
        say(BAD, "pid %d: cannot read it: %s; run this with sudo", pid, strerror(-found));
    else if (found == 0)
        say(BAD, "pid %d has loaded no runtime that jitsymd knows; jitsymd --help lists them", pid);
    else if (daemon_runs)
        check_service(pid);
}

static int run(int argc, char **argv)
{
    verb_option(argc, argv, "", NULL);

    const char *subject = optind < argc ? argv[optind++] : NULL;
    bool daemon_runs = client_daemon_is_running();
    pid_t pid;

    verb_no_more(argc, argv);
    check_machine(daemon_runs);
    if (subject && parse_pid(subject, &pid) == 0)
        check_process(pid, daemon_runs);
    else if (subject)
        check_path(subject);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb doctor_verb = {
    "doctor",
    "[PID | FILE]",
    "Check this machine, and the runtime of a process or in a file",
    "Each failure comes with its remedy. Exits with 1 if there is one.\n",
    run,
};
