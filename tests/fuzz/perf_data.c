/* A recording, through inject and report, beside the journal of the runs that made the seeds. */
#include <fcntl.h>

#include "fuzz.h"
#include "profile/inject.h"
#include "profile/report.h"
#include "profile/views/flame_graph.h"
#include "profile/views/tables.h"

static const char *find_journal(const pid_list *pids)
{
    return "state";
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(summary_free) struct summary summary = {};
    AUTO_CLOSE int input = fuzz_file(data, size);
    AUTO(fclose) FILE *nowhere = must_have(fopen("/dev/null", "w"));

    report_add(&summary, SIDE_BEFORE, &(struct report_input){input, "input", find_journal});
    if (inject(&(struct inject_options){input, "input", "output", find_journal,
                                        .split = size % 2}) == 0) {
        AUTO_CLOSE int output = open("output", O_RDONLY | O_CLOEXEC);

        report_add(&summary, SIDE_NOW, &(struct report_input){output, "output", find_journal});
    }
    tables_print_text(&summary, SIZE_MAX, nowhere);
    tables_print_json(&summary, SIZE_MAX, nowhere);
    flame_graph_print(&summary, "", nowhere);
    return 0;
}
