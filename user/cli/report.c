#include "profile/report.h"

#include <sys/stat.h>

#include "base/atomic_file.h"
#include "base/text.h"
#include "cli/process_code.h"
#include "cli/time_option.h"
#include "cli/verb.h"
#include "profile/views/flame_graph.h"
#include "profile/views/folded.h"

struct report_command {
    struct report_request request;
    const char *picture_path, *pprof_path;
    struct atomic_file picture, pprof;
    bool json, folded;
    uint64_t limit;
};

static void report_command_free(struct report_command *command)
{
    close_fd(&command->request.now.fd);
    close_fd(&command->request.before.fd);
    free(command->request.choice.tasks.pids.items);
    atomic_file_free(&command->picture);
    atomic_file_free(&command->pprof);
}

static void take_once(const char **value, const char *option)
{
    if (*value)
        exit_usage("%s is given twice, and takes one", option);
    if (!optarg[0])
        exit_usage("%s is empty", option);
    *value = optarg;
}

static void take_option(int found, struct report_command *command)
{
    struct report_request *request = &command->request;
    struct sample_choice *choice = &request->choice;
    struct reason reason;

    switch (found) {
    case 'l':
        if (parse_number(optarg, 10, &command->limit) < 0 || !command->limit)
            exit_usage("--limit %s: expected a number above 0", optarg);
        break;
    case 'p':
        if (pid_list_parse(optarg, &choice->tasks.pids, &reason) < 0)
            exit_usage("--pid %s: %s", optarg, reason.text);
        break;
    case 't':
        return take_once(&choice->tasks.thread, "--thread");
    case 'c':
        return take_once(&choice->tasks.container, "--container");
    case 'e':
        return take_once(&choice->event, "--event");
    case 'u':
        return take_once(&request->function, "--function");
    case 'T':
        choice->window = time_option_parse(optarg);
        break;
    default:
        request->now.path = found == 'i' ? optarg : request->now.path;
        request->before.path = found == 'd' ? optarg : request->before.path;
        command->picture_path = found == 'g' ? optarg : command->picture_path;
        command->pprof_path = found == 'P' ? optarg : command->pprof_path;
        command->json |= found == 'j';
        command->folded |= found == 'f';
    }
}

static bool is_standard_output(const char *path)
{
    return path && text_equal(path, "-");
}

static void parse(int argc, char **argv, struct report_command *command)
{
    static const struct option options[] = {
        {"input", required_argument, NULL, 'i'},      {"diff", required_argument, NULL, 'd'},
        {"flamegraph", required_argument, NULL, 'g'}, {"pprof", required_argument, NULL, 'P'},
        {"limit", required_argument, NULL, 'l'},      {"json", no_argument, NULL, 'j'},
        {"folded", no_argument, NULL, 'f'},           {"pid", required_argument, NULL, 'p'},
        {"thread", required_argument, NULL, 't'},     {"container", required_argument, NULL, 'c'},
        {"time", required_argument, NULL, 'T'},       {"event", required_argument, NULL, 'e'},
        {"function", required_argument, NULL, 'u'},   {}};
    struct report_request *request = &command->request;

    for (int found; (found = verb_option(argc, argv, "i:p:e:", options)) != -1;)
        take_option(found, command);
    request->now.path = verb_input(argc, argv, request->now.path);
    verb_no_more(argc, argv);
    request->wants_pprof = command->pprof_path;
    request->wants_tables =
        command->json || !(command->folded || command->picture_path || command->pprof_path);
    if (command->json + command->folded + is_standard_output(command->picture_path) +
            is_standard_output(command->pprof_path) >
        1)
        exit_usage("only one of --json, --folded, --flamegraph - and --pprof - can have standard "
                   "output");
    if (request->function && !request->wants_tables)
        exit_usage("--function gives tables or --json; a flame graph has a search of its own");
    if (request->wants_pprof && request->before.path)
        exit_usage("--pprof is of one recording; write both, and give pprof -diff_base");
    if (is_standard_output(command->pprof_path) && isatty(STDOUT_FILENO))
        exit_usage("--pprof - would write compressed bytes to the terminal; give a file");
}

static int open_input(struct report_input *input)
{
    input->find_journal = process_code_sync_journal;
    return input->path ? MIN(input->fd = verb_open_recording(input->path), 0) : 0;
}

static bool is_file_of(const char *path, const struct report_input *input)
{
    struct stat in, out;

    return fstat(input->fd, &in) == 0 && stat(path, &out) == 0 && in.st_dev == out.st_dev &&
           in.st_ino == out.st_ino;
}

/* Before the recording is read, which may take long. */
static int begin_output(const struct report_request *request, const char *path,
                        struct atomic_file *file)
{
    if (path && (is_file_of(path, &request->now) || is_file_of(path, &request->before)))
        return log_error(-EEXIST, "%s is a recording that is being read; give another name", path);

    int r = path ? atomic_file_begin(file, path) : 0;

    return r < 0 ? log_error(r, "cannot write %s: %m", path) : 0;
}

static int publish(int error, struct atomic_file *file)
{
    int r = error ?: atomic_file_publish(file);

    return r < 0 ? log_error(r, "cannot write %s: %m", file->path) : 0;
}

static int write_flame_graph(struct summary *summary, const char *title, int fd)
{
    AUTO(fclose) FILE *out = must_have(fdopen(dup(fd), "w"));

    flame_graph_print(summary, title, out);
    return fflush(out) != 0 || ferror(out) ? last_error() : 0;
}

static int write_outputs(struct report_command *command, struct report *report)
{
    struct summary *summary = &report->summary;
    int r = 0;

    if (command->picture_path)
        r = publish(write_flame_graph(summary, command->request.now.path, command->picture.fd),
                    &command->picture);
    if (r == 0 && command->pprof_path)
        r = publish(pprof_view_write(&report->pprof, summary, command->pprof.fd), &command->pprof);
    if (r < 0)
        return r;
    if (command->json)
        report_print_json(report, command->limit, stdout);
    else if (command->folded)
        folded_print(summary, stdout);
    else if (command->request.wants_tables)
        report_print_text(report, command->limit, stdout);
    return 0;
}

static int run(int argc, char **argv)
{
    CLEANUP(report_command_free)
    struct report_command command = {
        {.now.fd = -1, .before.fd = -1}, .picture.fd = -1, .pprof.fd = -1};
    struct report_request *request = &command.request;
    CLEANUP(report_free) struct report report = {};

    parse(argc, argv, &command);

    int r = open_input(&request->now) ?: open_input(&request->before);

    r = r ?: begin_output(request, command.picture_path, &command.picture);
    r = r ?: begin_output(request, command.pprof_path, &command.pprof);
    r = r ?: report_make(&report, request);
    r = r ?: write_outputs(&command, &report);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb report_verb = {
    "report",
    "[[-i] FILE] [OPTION]...",
    "Show where a recording's time went: by process, thread, runtime, tier and function",
    "FILE is from jitsym record or inject, or from perf record while jitsymd ran (perf.data).\n\n"
    "  --function NAME   show its callers, callees and source lines; a part of the name will do\n"
    "  --diff OTHER      show what has changed since the recording OTHER\n"
    "  --limit N         rows of each table (20 functions; all with --json)\n"
    "  --json            print one JSON object\n"
    "  --folded          print a line for each stack, for other flame graph tools\n"
    "  --flamegraph OUT  write an SVG that a browser can search and zoom\n"
    "  --pprof OUT       write a profile for go tool pprof, Pyroscope or Parca\n\n"
    "These narrow every output:\n\n"
    "  --container ID    a container, by the start of its id\n"
    "  --pid PIDS        some processes (repeatable)\n"
    "  --thread NAME     threads by name, with * and ? as wildcards; or one by its id\n"
    "  --time FROM,TO    10s,1m after the start; -30s, before the end; 25%,50%; 14:03,14:04;\n"
    "                    or time stamps as perf script shows them. Either may be left out\n"
    "  --event NAME      one of several events (the first)\n",
    run,
};
