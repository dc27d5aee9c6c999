#include "base/atomic_file.h"
#include "base/text.h"
#include "cli/process_code.h"
#include "cli/verb.h"
#include "formats/jitdump.h"
#include "formats/perf_map.h"
#include "runtimes/sources.h"

static int write_map(int fd, const struct process_history *history, const struct moment *at)
{
    CLEANUP(table_free)
    struct table table = at->time ? history_table(history) : table_copy(&history->latest);

    return perf_map_write(fd, &table);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"format", required_argument, NULL, 'f'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"at", required_argument, NULL, 'a'},
                                            {}};
    const char *format = "perfmap", *output = "-";
    struct moment at = {};

    for (int found; (found = verb_option(argc, argv, "o:", options)) != -1;) {
        if (found == 'a')
            at = moment_of_option(optarg);
        else
            *(found == 'f' ? &format : &output) = optarg;
    }

    pid_t pid = verb_pid(argc, argv);
    bool jitdump = text_equal(format, "jitdump");

    verb_no_more(argc, argv);
    if (!jitdump && !text_equal(format, "perfmap"))
        exit_usage("--format %s: expected perfmap or jitdump", format);
    if (jitdump && at.time)
        exit_usage("--at goes with perfmap only: a jitdump holds all times");
    if (jitdump && text_equal(output, "-") && isatty(STDOUT_FILENO))
        exit_usage("a jitdump is binary; give -o " JITDUMP_NAME, pid);

    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    CLEANUP(atomic_file_free) struct atomic_file file = {.fd = -1};
    const struct process_history *history = process_code_history(pid, &at, jitdump, &journal);

    if (!history)
        return EXIT_FAILURE;

    int r = atomic_file_begin(&file, output);

    if (r == 0)
        r = jitdump ? jitdump_write(file.fd, history, journal.state_directory, sources_decode)
                    : write_map(file.fd, history, &at);
    r = r ?: atomic_file_commit(&file);
    if (r < 0)
        log_error(r, "cannot write %s: %m", output);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb export_verb = {
    "export",
    "PID [--format perfmap|jitdump] [-o FILE] [--at TIME]",
    "Write a process's code from the journal, also after it has gone",
    "  --format FORMAT   perfmap, the default, or jitdump, which has every load with its time\n"
    "  -o FILE           in place of standard output\n" MOMENT_HELP,
    run,
};
