#include "daemon/options.h"

#include <fcntl.h>
#include <getopt.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/quantity.h"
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

/* Each of these returns NULL, or what it expected in place of `text`. The program then exits. */
typedef const char *option_parser(const char *text, void *value);

static const char *take_pids(const char *text, void *list)
{
    struct reason reason;
    int r = pid_list_parse_running(text, list, &reason);

    if (r < 0) {
        log_message("--pid %s: %s", text, reason.text);
        exit(r == -ESRCH ? EXIT_FAILURE : EXIT_USAGE);
    }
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

static const char *take_runtimes(const char *text, void *list)
{
    struct reason expected;

    return runtimes_parse(text, list, &expected) < 0 ? xstrdup(expected.text) : NULL;
}

static const char *take_size(const char *text, void *value)
{
    struct reason expected;

    return parse_size(text, value, &expected) < 0 ? xstrdup(expected.text) : NULL;
}

static const char *take_ring_size(const char *text, void *value)
{
    const uint64_t *size = value;

    if (take_size(text, value) || !powerof2(*size) || *size < RING_SIZE_MIN ||
        *size > RING_SIZE_MAX)
        return "a power of two from 128K to 1G";
    return NULL;
}

static const char *take_duration(const char *text, void *value)
{
    struct reason expected;

    return parse_duration(text, value, &expected) < 0 ? xstrdup(expected.text) : NULL;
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
    {"pid", "PIDS", take_pids, FIELD(kernel.pids),
     "serve only these processes and their descendants (repeatable)"},
    {"cgroup", "PATH", take_cgroup, FIELD(kernel),
     "serve only this cgroup and those below (repeatable)"},
    {"probe-under", "DIR", take_directory, FIELD(probe_under),
     "probe only files under DIR (repeatable)"},
    {"runtime", "LIST", take_runtimes, FIELD(kernel.runtimes),
     "serve only these runtimes, such as java,node"},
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

    AUTO_FREE char *names = runtimes_names();

    printf("\nRuntimes: %s\n", names);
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
