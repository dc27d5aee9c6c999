#include "daemon/options.h"

#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "formats/control_protocol.h"
#include "formats/perf_map.h"
#include "target/cgroup.h"

#define RING_SIZE_MIN (128 * KIB)
#define RING_SIZE_MAX (1024 * MIB)

static const struct options defaults = {
    .kernel.ring_size = 32 * MIB,
    .run_directory = RUN_DIRECTORY,
    .state_directory = STATE_DIRECTORY,
    .map_directory = PERF_MAP_DIRECTORY,
    .maps = true,
    .quiet_time = 2 * MINUTE,
    .map_mode = 0600,
    .keep_age = 24 * HOUR,
    .keep_count = 1000,
    .keep_size = 256 * MIB,
    .journal_size = 256 * MIB,
    .code_size = 256 * MIB,
    .process_memory = 256 * MIB,
    .total_memory = 1024 * MIB,
};

/* Each of these returns NULL, or what it expected in place of `text`. */
typedef const char *option_parser(const char *text, void *value);

static const char *take_pid(const char *text, void *list)
{
    pid_t pid;

    if (parse_pid(text, &pid) < 0)
        return "a process id";
    if (tgkill(pid, pid, 0) < 0 && errno == ESRCH) {
        log_message("--pid %d: no such process; give the id of a running one", pid);
        exit(EXIT_FAILURE);
    }
    VECTOR_PUSH((pid_list *)list, pid);
    return NULL;
}

static const char *take_cgroup(const char *text, void *value)
{
    struct kernel_options *kernel = value;
    AUTO_FREE char *directory = cgroup_find(text);
    struct stat status;

    if (kernel->cgroups.count == CGROUPS_MAX)
        return "fewer cgroups";
    if (!directory || stat(directory, &status) < 0)
        return CGROUP_EXPECTED;
    VECTOR_PUSH(&kernel->cgroups, status.st_ino);
    return NULL;
}

static const char *take_directory(const char *text, void *list)
{
    struct stat status;

    if (stat(text, &status) < 0 || !S_ISDIR(status.st_mode))
        return "a directory that exists";
    VECTOR_PUSH((path_list *)list, must_have(realpath(text, NULL)));
    return NULL;
}

/* Only for a message just before the exit, so it is never freed. */
static const char *runtime_names(void)
{
    struct buffer names = {};

    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        buffer_add_text(&names, (*runtime)->name);
        buffer_add(&names, runtime[1] ? "," : "", 1);
    }
    return names.data;
}

static const char *take_runtimes(const char *text, void *value)
{
    struct kernel_options *kernel = value;
    AUTO_FREE char *copy = xstrdup(text);

    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        const struct runtime *runtime = runtime_find(name);
        bool listed = false;

        if (!runtime)
            return xprintf("some of %s", runtime_names());
        VECTOR_FOREACH (other, &kernel->runtimes)
            listed |= *other == runtime;
        if (!listed)
            VECTOR_PUSH(&kernel->runtimes, runtime);
    }
    return NULL;
}

static const char *take_size(const char *text, void *value)
{
    return parse_size(text, value) < 0 ? "a size such as 64M" : NULL;
}

static const char *take_ring_size(const char *text, void *value)
{
    const uint64_t *size = value;

    if (parse_size(text, value) < 0 || !powerof2(*size) || *size < RING_SIZE_MIN ||
        *size > RING_SIZE_MAX)
        return "a power of two from 128K to 1G";
    return NULL;
}

static const char *take_duration(const char *text, void *value)
{
    return parse_duration(text, value) < 0 ? "a time such as 90s, 30m, 12h or 7d" : NULL;
}

static const char *take_count(const char *text, void *value)
{
    return parse_number(text, 10, value) < 0 ? "a number" : NULL;
}

static const char *take_mode(const char *text, void *value)
{
    if (parse_number(text, 8, value) < 0 || (*(uint64_t *)value & ~0044UL) != 0600)
        return "0600, 0640 or 0644";
    return NULL;
}

static const char *take_address(const char *text, void *value)
{
    const struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    AUTO_FREE char *host = xprintf("%s%s", strchr(text, ':') ? "" : "127.0.0.1:", text);
    char *port = strrchr(host, ':');
    uint64_t number;

    *port++ = '\0';
    host[strcspn(host, "]")] = '\0';
    if (parse_number(port, 10, &number) < 0 || number == 0 || number > UINT16_MAX ||
        getaddrinfo(host + (host[0] == '['), port, &hints, value) != 0)
        return "a port, or an address and a port such as 0.0.0.0:9469 or [::]:9469";
    return NULL;
}

static const char *take_text(const char *text, void *value)
{
    *(const char **)value = text;
    return NULL;
}

static const char *turn_on(const char *unused, void *value)
{
    *(bool *)value = true;
    return NULL;
}

static const char *turn_off(const char *unused, void *value)
{
    *(bool *)value = false;
    return NULL;
}

static const char *show_version(const char *text, void *value)
{
    puts("jitsymd " JITSYM_VERSION);
    exit(EXIT_SUCCESS);
}

static option_parser show_help;

#define FIELD(name) offsetof(struct options, name)

static const struct flag {
    const char *name, *argument;
    option_parser *parse;
    size_t field;
    const char *help;
} flags[] = {
    {"pid", "PID", take_pid, FIELD(kernel.pids),
     "serve only this process and its descendants (repeatable)"},
    {"cgroup", "PATH", take_cgroup, FIELD(kernel),
     "serve only this cgroup and those below (repeatable)"},
    {"probe-under", "DIR", take_directory, FIELD(probe_under),
     "probe only files under DIR (repeatable)"},
    {"runtime", "LIST", take_runtimes, FIELD(kernel),
     "serve only these runtimes, separated by commas"},
    {"polled", NULL, turn_on, FIELD(polled),
     "put no breakpoint anywhere, and re-read each process's code now and then"},
    {"on-demand", NULL, turn_on, FIELD(on_demand),
     "leave a process alone until someone profiles it or asks for its symbols"},
    {"always-detail", NULL, turn_on, FIELD(always_detail),
     "capture what only stacks need also while nobody profiles"},
    {"quiet-time", "TIME", take_duration, FIELD(quiet_time),
     "go on capturing for this long after the last profile or request (2m)"},
    {"no-maps", NULL, turn_off, FIELD(maps), "write no /tmp/perf-PID.map"},
    {"container-maps", NULL, turn_on, FIELD(container_maps),
     "also write a map inside each process's container, while it runs"},
    {"map-mode", "MODE", take_mode, FIELD(map_mode), "permissions of maps (0600)"},
    {"keep-age", "TIME", take_duration, FIELD(keep_age),
     "keep the journal, and ended processes' maps, for this long (24h)"},
    {"keep-count", "N", take_count, FIELD(keep_count), "keep this many of their maps (1000)"},
    {"keep-size", "SIZE", take_size, FIELD(keep_size), "keep this much of their maps (256M)"},
    {"journal-size", "SIZE", take_size, FIELD(journal_size),
     "keep this much of the journal (256M)"},
    {"code-size", "SIZE", take_size, FIELD(code_size),
     "keep this much machine code for perf annotate; 0 for none (256M)"},
    {"process-memory", "SIZE", take_size, FIELD(process_memory),
     "limit on one process's symbols (256M)"},
    {"total-memory", "SIZE", take_size, FIELD(total_memory), "limit on all symbols (1G)"},
    {"ring-size", "SIZE", take_ring_size, FIELD(kernel.ring_size),
     "size of the kernel's event buffer (32M)"},
    {"perf-links", NULL, turn_on, FIELD(kernel.perf_links),
     "attach as on kernels without uprobe_multi"},
    {"metrics", "[IP:]PORT", take_address, FIELD(metrics),
     "serve Prometheus metrics there; a port alone is on 127.0.0.1"},
    {"run-dir", "DIR", take_text, FIELD(run_directory), "for the socket (" RUN_DIRECTORY ")"},
    {"state-dir", "DIR", take_text, FIELD(state_directory), "for state (" STATE_DIRECTORY ")"},
    {"verbose", NULL, turn_on, FIELD(verbose), "log each file, process and BPF warning"},
    {"help", NULL, show_help, 0, "show this text"},
    {"version", NULL, show_version, 0, "show the version"},
};

static const char *show_help(const char *text, void *value)
{
    puts("Usage: jitsymd [OPTION]...\n"
         "Names the JIT-compiled code of running processes for perf. Runs in the foreground.\n");
    for (const struct flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
        AUTO_FREE char *usage = xprintf("--%s %s", flag->name, flag->argument ?: "");

        printf("  %-22s %s\n", usage, flag->help);
    }
    printf("\nRuntimes: %s\n", runtime_names());
    exit(EXIT_SUCCESS);
}

void options_parse(int argc, char **argv, struct options *ret)
{
    struct option known[ARRAY_SIZE(flags) + 1] = {};
    int index, found;

    *ret = defaults;
    for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
        known[i] = (struct option){.name = flags[i].name, .has_arg = !!flags[i].argument};
    opterr = 0;
    while ((found = getopt_long(argc, argv, ":h", known, &index)) != -1) {
        if (found == 'h')
            show_help(NULL, NULL);
        if (found)
            exit_bad_option(found, argv, "jitsymd");

        const char *expected = flags[index].parse(optarg, (char *)ret + flags[index].field);

        if (expected)
            exit_usage("--%s %s: expected %s", flags[index].name, optarg, expected);
    }
    if (optind < argc)
        exit_usage("unexpected argument %s; see jitsymd --help", argv[optind]);
    if (ret->kernel.runtimes.count == 0)
        for (const struct runtime *const *runtime = runtimes; *runtime; runtime++)
            VECTOR_PUSH(&ret->kernel.runtimes, *runtime);
}
