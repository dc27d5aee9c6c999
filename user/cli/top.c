#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/own_daemon.h"
#include "cli/process_code.h"
#include "cli/scope_option.h"
#include "cli/top_screen.h"
#include "cli/verb.h"
#include "profile/sources/live.h"
#include "profile/views/naming_tally.h"

#define FREQUENCY 99
#define RING_SIZE (4 * MIB)
#define ROWS 20
#define SYNC_PATIENCE SECOND
#define DELAY_MIN (200 * MILLISECOND)
#define DELAY_MAX MINUTE

struct top {
    struct sampler_options sampling;
    word_list for_daemon;
    uint64_t delay, limit;
    bool once;

    struct live_source live;
    struct top_table table;
    struct naming_tally tally;
    struct top_screen screen;
    uint64_t began; /* the interval at hand */
};

static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
    interrupted = true;
}

static uint64_t take_number(const char *option, uint64_t most)
{
    uint64_t number;

    if (parse_number(optarg, 10, &number) < 0 || !number || number > most)
        exit_usage("%s %s: expected a number from 1 to %lu", option, optarg, most);
    return number;
}

static void parse(int argc, char **argv, struct top *top)
{
    static const struct option options[] = {
        {"pid", required_argument, NULL, 'p'},         {"cgroup", required_argument, NULL, 'G'},
        {"freq", required_argument, NULL, 'F'},        {"delay", required_argument, NULL, 'd'},
        {"limit", required_argument, NULL, 'l'},       {"once", no_argument, NULL, 'o'},
        {"probe-under", required_argument, NULL, 'u'}, {}};
    struct process_scope *scope = &top->sampling.scope;

    for (int found; (found = verb_option(argc, argv, "ap:F:d:", options)) != -1;) {
        if (found == 'p')
            scope_option_pids(scope, optarg);
        else if (found == 'G')
            scope_option_cgroup(scope, optarg);
        else if (found == 'F')
            top->sampling.frequency = take_number("-F", INT16_MAX);
        else if (found == 'l')
            top->limit = take_number("--limit", INT32_MAX);
        else if (found == 'u')
            VECTOR_PUSH(&top->for_daemon, xprintf("--probe-under=%s", optarg));
        else if (found == 'd')
            top->delay = verb_duration("-d");
        if (top->delay < DELAY_MIN || top->delay > DELAY_MAX)
            exit_usage("-d %s: expected a time from 0.2 to 60 seconds", optarg);
        top->once |= found == 'o';
    }
    verb_no_more(argc, argv);
    if (scope->cgroup && scope->pids.count)
        exit_usage("give either -p or --cgroup");
    top->once |= !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO);
}

static int start(struct top *top, struct own_daemon *own_daemon)
{
    const pid_list *pids = &top->sampling.scope.pids;
    struct reason reason;
    int r = client_daemon_is_running()
                ? 0
                : own_daemon_start(own_daemon, &top->sampling.scope, &top->for_daemon);

    if (r < 0)
        return r;

    const char *state_directory = process_code_sync_journal(pids->count ? pids : NULL);

    r = live_source_open(&top->live, &top->sampling, state_directory, &reason);
    if (r < 0)
        return log_error(r, "%s", reason.text);
    sample_stream_add_view(&top->live.stream, &top->table.list.view);
    top->tally.spaces = &top->live.stream.spaces;
    sample_stream_add_view(&top->live.stream, &top->tally.view);
    live_source_find_callers(&top->live, false);
    /* The first reading of the journal is the long one, and is not to count as an interval. */
    r = live_source_play(&top->live, &reason);
    live_source_gather(&top->live, -1, 0);
    top->began = top->live.since;
    return r < 0 ? log_error(r, "cannot read the journal in %s: %s", state_directory, reason.text)
                 : 0;
}

/* Names the samples of the interval that has just ended. */
static void end_interval(struct top *top)
{
    const pid_list *pids = &top->sampling.scope.pids;
    uint64_t now = clock_now();
    struct reason reason;

    live_source_gather(&top->live, -1, 0);
    /* Without the journal JIT code has no names, and the message says why. */
    if (live_source_needs_rundown(&top->live))
        client_sync(pids->count ? pids : NULL, true, SYNC_PATIENCE);
    else
        client_sync_journal(SYNC_PATIENCE);

    top->live.stream.is_paused = top->screen.paused;
    if (!top->screen.paused) {
        hot_list_clear(&top->table.list);
        top->table.full = (double)sampler_events(top->live.sampler)->attr.sample_freq *
                          (double)(now - top->began) / SECOND;
    }
    if (live_source_play(&top->live, &reason) < 0)
        log_message("cannot read the journal: %s", reason.text);
    naming_tally_log_unnamed(&top->tally);
    top->table.lost = top->live.stream.lost;
    top->began = now;
}

static uint64_t time_left(const struct top *top)
{
    uint64_t end = top->began + top->delay;

    return end - MIN(clock_now(), end);
}

static bool has_ended(struct top *top)
{
    return interrupted || sampling_events_have_ended(sampler_events(top->live.sampler));
}

static void print_once(struct top *top)
{
    while (time_left(top) && !has_ended(top))
        live_source_gather(&top->live, -1, time_left(top));
    end_interval(top);
    top_print(&top->table, top->limit, stdout);
}

static void show(struct top *top)
{
    while (!top->screen.quits && !has_ended(top)) {
        live_source_gather(&top->live, STDIN_FILENO, time_left(top));

        bool changed = top_screen_take_keys(&top->screen, &top->table);

        if (!time_left(top)) {
            end_interval(top);
            changed = true;
        }
        live_source_find_callers(&top->live, top->table.list.followed);
        if (changed)
            top_screen_draw(&top->screen, &top->table);
    }
    if (!top->screen.quits && !interrupted)
        log_message("the processes have ended");
}

static int run(int argc, char **argv)
{
    static struct top top = {
        {.frequency = FREQUENCY}, .delay = SECOND, .limit = ROWS, .table.full = 1};
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    CLEANUP(own_daemon_free) struct own_daemon own_daemon = {};

    parse(argc, argv, &top);
    if (geteuid() != 0) {
        log_message("sampling needs root; run this with sudo");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++)
        sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    raise_descriptor_limit();
    top.sampling.ring_size = scope_ring_size(RING_SIZE);
    top.table.list = hot_list_new();
    top.tally = naming_tally_new();

    int r = (top.once ? 0 : top_screen_open(&top.screen)) ?: start(&top, &own_daemon);

    if (r == 0)
        (top.once ? print_once : show)(&top);
    top_screen_close(&top.screen);
    live_source_free(&top.live);
    hot_list_free(&top.table.list);
    naming_tally_free(&top.tally);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb top_verb = {
    "top",
    "[-p PID | --cgroup PATH] [--once] [OPTION]...",
    "Show the hottest functions of the machine, each second",
    "It uses jitsymd if that is running, and otherwise serves what it samples itself.\n\n"
    "  -p PID[,PID]...    only these processes and their descendants (repeatable)\n"
    "  --cgroup PATH      only a service or a container\n"
    "  --once             print one table and end, as when the output is no terminal\n"
    "  --limit N          rows of that table (20)\n"
    "  -d SECONDS         the time that a table covers (1)\n"
    "  -F HZ              samples a second (99)\n"
    "  --probe-under DIR  as for jitsymd, if none is running\n\n"
    "Keys: arrows choose a row, Enter shows its callers, Esc goes back, s sorts, / filters,\n"
    "p pauses, q quits.\n",
    run,
};
