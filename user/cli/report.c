#include <fcntl.h>

#include "base/atomic_file.h"
#include "base/text.h"
#include "cli/process_code.h"
#include "cli/verb.h"
#include "profile/report.h"
#include "profile/views/flame_graph.h"
#include "profile/views/folded.h"
#include "profile/views/tables.h"

#define ROWS 20

static int add(struct summary *summary, enum side side, const char *path)
{
    AUTO_CLOSE int fd = verb_open_recording(path);

    return fd < 0 ? fd
                  : report_add(summary, side,
                               &(struct report_input){fd, path, process_code_sync_journal});
}

static int write_flame_graph(struct summary *summary, const char *title, const char *path)
{
    CLEANUP(atomic_file_free) struct atomic_file file = {.fd = -1};
    int r = atomic_file_begin(&file, path);

    if (r == 0) {
        AUTO(fclose) FILE *out = must_have(fdopen(dup(file.fd), "w"));

        flame_graph_print(summary, title, out);
        r = fflush(out) != 0 || ferror(out) ? last_error() : atomic_file_publish(&file);
    }
    return r < 0 ? log_error(r, "cannot write %s: %m", path) : 0;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"input", required_argument, NULL, 'i'},
                                            {"diff", required_argument, NULL, 'd'},
                                            {"flamegraph", required_argument, NULL, 'g'},
                                            {"limit", required_argument, NULL, 'l'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"folded", no_argument, NULL, 'f'},
                                            {}};
    const char *input = "perf.data", *before = NULL, *picture = NULL;
    CLEANUP(summary_free) struct summary summary = {};
    bool json = false, folded = false;
    uint64_t limit = 0;

    for (int found; (found = verb_option(argc, argv, "i:", options)) != -1;) {
        if (found == 'l' && (parse_number(optarg, 10, &limit) < 0 || !limit))
            exit_usage("--limit %s: expected a number above 0", optarg);
        input = found == 'i' ? optarg : input;
        before = found == 'd' ? optarg : before;
        picture = found == 'g' ? optarg : picture;
        json |= found == 'j';
        folded |= found == 'f';
    }
    verb_no_more(argc, argv);
    if (json + folded + (picture && text_equal(picture, "-")) > 1)
        exit_usage("only one of --json, --folded and --flamegraph - can have standard output");
    if (add(&summary, SIDE_NOW, input) < 0 || (before && add(&summary, SIDE_BEFORE, before) < 0) ||
        (picture && write_flame_graph(&summary, input, picture) < 0))
        return EXIT_FAILURE;
    if (json)
        tables_print_json(&summary, limit ?: SIZE_MAX, stdout);
    else if (folded)
        folded_print(&summary, stdout);
    else if (!picture)
        tables_print_text(&summary, limit ?: ROWS, stdout);
    return EXIT_SUCCESS;
}

const struct verb report_verb = {
    "report",
    "[-i FILE] [--diff OTHER] [--json | --folded] [--flamegraph OUT.svg]",
    "Show where a recording's time went: by runtime, tier and function",
    "  -i FILE           from jitsym record or inject, or from perf record while jitsymd ran\n"
    "                    (perf.data). Of several events, the first counts\n"
    "  --diff OTHER      show what has changed since the recording OTHER\n"
    "  --limit N         rows of each table (20; all with --json)\n"
    "  --json            print one JSON object\n"
    "  --folded          print a line for each stack, for other flame graph tools\n"
    "  --flamegraph OUT  write an SVG, coloured by runtime and tier, or with --diff by change\n",
    run,
};
