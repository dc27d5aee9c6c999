/* A recording, through inject and report, beside the journal of the runs that made the seeds. */
#include <fcntl.h>

#include "fuzz.h"
#include "profile/inject.h"
#include "profile/report.h"
#include "profile/views/flame_graph.h"

static const char *find_journal(const pid_list *pids)
{
    return "state";
}

static void show(const struct report_request *request)
{
    AUTO(fclose) FILE *nowhere = must_have(fopen("/dev/null", "w"));
    CLEANUP(report_free) struct report report;

    if (report_make(&report, request) < 0)
        return;
    report_print_text(&report, SIZE_MAX, nowhere);
    report_print_json(&report, SIZE_MAX, nowhere);
    flame_graph_print(&report.summary, "", nowhere);
    pprof_view_write(&report.pprof, &report.summary, fileno(nowhere));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int input = fuzz_file(data, size);
    bool is_injected = inject(&(struct inject_options){input, "input", "output", find_journal,
                                                       .split = size % 2}) == 0;
    AUTO_CLOSE int output = is_injected ? open("output", O_RDONLY | O_CLOEXEC) : -1;

    show(&(struct report_request){{input, "input", find_journal},
                                  {output, is_injected ? "output" : NULL, find_journal},
                                  .function = size % 3 ? NULL : "a",
                                  .wants_tables = true,
                                  .wants_pprof = true});
    return 0;
}
