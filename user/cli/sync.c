#include "base/clock.h"
#include "cli/client.h"
#include "cli/verb.h"

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"timeout", required_argument, NULL, 't'}, {"detail", no_argument, NULL, 'd'}, {}};
    uint64_t timeout = MINUTE;
    bool detail = false;

    for (int found; (found = verb_option(argc, argv, "", options)) != -1;) {
        if (found == 't')
            timeout = verb_duration("--timeout");
        detail |= found == 'd';
    }
    if (detail && geteuid() != 0) {
        log_message("--detail is for the journal, which is root's; run this with sudo");
        return EXIT_FAILURE;
    }
    verb_no_more(argc, argv);
    return client_sync(NULL, detail, timeout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb sync_verb = {
    "sync",
    "[--detail] [--timeout TIME]",
    "Wait until all that has happened so far is written out",
    "  --detail        first capture what stacks need, as if all processes were being profiled\n"
    "  --timeout TIME  give up after this long, and name the process that stalled (60s)\n",
    run,
};
