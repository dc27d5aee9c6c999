#include "cli/record_plan.h"

#include <sys/stat.h>

#include "base/text.h"
#include "cli/perf_program.h"
#include "cli/scope_option.h"
#include "cli/verb.h"
#include "target/cgroup.h"

#define FREQUENCY 499
#define RING_SIZE (16 * MIB)
#define FLAG_LETTERS "abBdgiNnPqRsTvW"    /* perf's options that take no value */
#define MODIFIER_LETTERS "ukhIGHpPSDWebR" /* which may follow an event's name and a colon */

/* The value of -x VALUE, -xVALUE, --name VALUE or --name=VALUE, if that stands at argv[*i]. */
static const char *value_of(char **argv, int *i, const char *letter, const char *name)
{
    const char *joined = letter ? text_after(argv[*i], letter) : NULL;
    const char *rest = text_after(argv[*i], name);

    if (joined && *joined)
        return joined;
    if (rest && *rest == '=')
        return rest + 1;
    if (!joined && !(rest && !*rest))
        return NULL;
    if (!argv[++*i])
        exit_usage("%s needs a value; see jitsym record --help", argv[*i - 1]);
    return argv[*i];
}

/* Whether one of perf's options is given: by one of `letters`, also in a bundle, or by `name`. */
static bool is_given(const struct record_plan *plan, const char *letters, const char *name)
{
    VECTOR_FOREACH (word, &plan->given) {
        if (text_after(*word, name))
            return true;
        if ((*word)[0] != '-')
            continue;
        /* The first letter that takes a value ends a bundle. */
        for (const char *letter = *word + 1; *letter && *letter != '-'; letter++) {
            if (strchr(letters, *letter))
                return true;
            if (!strchr(FLAG_LETTERS, *letter))
                break;
        }
    }
    return false;
}

static bool is_bundle_of_flags(const char *word)
{
    return word[0] == '-' && word[1] && !word[1 + strspn(word + 1, FLAG_LETTERS)];
}

static void add_given(struct record_plan *plan, const char *word)
{
    bool is_ours =
        text_equal(word, "-a") || text_equal(word, "--all-cpus") || text_equal(word, "--off-cpu");

    plan->sampling.off_cpu |= text_equal(word, "--off-cpu");
    plan->for_perf = plan->for_perf ?: is_ours ? NULL : word;
    VECTOR_PUSH(&plan->given, word);
}

/* Leaves -p of -gp, and likewise the other options that we read. */
static void split_bundle(char **word, struct record_plan *plan)
{
    int flags = **word == '-' ? (int)strspn(*word + 1, FLAG_LETTERS) : 0;
    const char *rest = *word + 1 + flags;

    if (flags && *rest && strchr("poFe", *rest)) {
        add_given(plan, xprintf("%.*s", 1 + flags, *word));
        *word = xprintf("-%s", rest);
    }
}

static void add_frequency(struct record_plan *plan, const char *value)
{
    uint64_t number;

    if (parse_number(value, 10, &number) == 0 && number && number <= INT32_MAX)
        plan->sampling.frequency = number;
    else
        plan->for_perf = plan->for_perf ?: "-F";
    VECTOR_PUSH(&plan->given, xprintf("--freq=%s", value));
}

static bool is_tracepoint(const char *event)
{
    const char *colon = strchr(event, ':');

    return colon && colon[1 + strspn(colon + 1, MODIFIER_LETTERS)] && !strchr(colon + 1, ':') &&
           !text_after(event, "mem:");
}

static void add_events(struct record_plan *plan, const char *value)
{
    AUTO_FREE char *list = xstrdup(value);

    if (plan->sampling.by_clock || !text_equal(value, "cpu-clock"))
        plan->for_perf = plan->for_perf ?: "-e";
    plan->sampling.by_clock = true;
    for (char *rest = list, *event; (event = strsep(&rest, ","));)
        plan->has_tracepoint |= is_tracepoint(event);
    VECTOR_PUSH(&plan->given, xprintf("--event=%s", value));
}

static void check_output(const char *path)
{
    struct stat status;

    if (text_equal(path, "-"))
        exit_usage("-o - would mix with the command's output; give a file");
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        exit_usage("-o %s: that is a directory; give a file, such as %s/perf.data", path, path);
}

/* Among events, perf's own --cgroup can give each a cgroup of its own. That is left to perf. */
static bool is_for_some_events(char **words, const struct record_plan *plan)
{
    if (!text_after(words[0], "--cgroup") || !is_given(plan, "", "--event"))
        return false;
    if (is_given(plan, "", "--cgroup") || strchr(strchr(words[0], '=') ?: words[1] ?: "", ','))
        return true;
    for (words++; *words && !text_equal(*words, "--"); words++)
        if (text_after(*words, "-e") || text_after(*words, "--event"))
            return true;
    return false;
}

/* Returns whether argv[*i] was an option that we read, which takes its value along. */
static bool take_option(char **argv, int *i, struct record_plan *plan)
{
    const char *value;

    if (text_equal(argv[*i], "--help") || text_equal(argv[*i], "-h"))
        verb_help();
    else if (text_equal(argv[*i], "--split"))
        plan->split = true;
    else if ((value = value_of(argv, i, "-o", "--output")))
        plan->output = value;
    else if ((value = value_of(argv, i, "-p", "--pid")))
        scope_option_pids(&plan->sampling.scope, value);
    else if ((value = value_of(argv, i, "-F", "--freq")))
        add_frequency(plan, value);
    else if ((value = value_of(argv, i, "-e", "--event")))
        add_events(plan, value);
    else if ((value = value_of(argv, i, NULL, "--probe-under")))
        VECTOR_PUSH(&plan->for_daemon, xprintf("--probe-under=%s", value));
    else if (!is_for_some_events(argv + *i, plan) && (value = value_of(argv, i, NULL, "--cgroup")))
        scope_option_cgroup(&plan->sampling.scope, value);
    else
        return false;
    return true;
}

/* Only perf knows which of its options take a value, so a word after one of those is left to it. */
static void take_words(char **argv, struct record_plan *plan)
{
    bool may_be_value = false;
    uint64_t number;

    for (int i = 1; argv[i] && !plan->command; i++) {
        split_bundle(&argv[i], plan);
        if (take_option(argv, &i, plan)) {
            may_be_value = false;
        } else if (text_equal(argv[i], "--")) {
            plan->command = argv[i + 1] ? argv + i + 1 : NULL;
        } else if (argv[i][0] == '-' || may_be_value) {
            const char *before = plan->for_perf;

            add_given(plan, argv[i]);
            may_be_value = argv[i][0] == '-' && !is_bundle_of_flags(argv[i]) &&
                           (before || plan->for_perf) && !strchr(argv[i], '=');
        } else if (parse_number(argv[i], 10, &number) == 0) {
            exit_usage("%s would be run as a command. For several processes give -p A,B; for a "
                       "length of time, end with: -- sleep %s",
                       argv[i], argv[i]);
        } else {
            plan->command = argv + i;
        }
    }
}

void record_plan_parse(char **argv, struct record_plan *plan)
{
    const struct process_scope *scope = &plan->sampling.scope;

    *plan = (struct record_plan){"perf.data", .sampling = {.frequency = FREQUENCY,
                                                           .ring_size = scope_ring_size(RING_SIZE),
                                                           .names_threads = true}};
    take_words(argv, plan);
    if (scope->cgroup && scope->pids.count)
        exit_usage("give either -p or --cgroup");
    plan->by_pid = scope->pids.count;
    plan->is_wide = !plan->by_pid && (scope->cgroup || is_given(plan, "a", "--all-cpus"));
    plan->has_other_target = plan->is_wide || is_given(plan, "CG", "--cpu") ||
                             is_given(plan, "tu", "--tid") || is_given(plan, "", "--cgroup") ||
                             is_given(plan, "", "--uid");
    if (!plan->command && !plan->by_pid && !plan->is_wide)
        exit_usage(
            "give -p PID, -a, --cgroup PATH, or a command after --; see jitsym record --help");
    check_output(plan->output);
}

/* As much of the stack as a sample can hold. Such samples are large, and compress very well. */
static void ask_for_stacks(const struct record_plan *plan, word_list *words)
{
    VECTOR_PUSH(words, "--call-graph=dwarf,65528");
    /* With no frequency, perf records a tracepoint each time that it is hit. */
    if (!is_given(plan, "F", "--freq") && !is_given(plan, "c", "--count") && !plan->has_tracepoint)
        VECTOR_PUSH(words, xprintf("--freq=%d", FREQUENCY));
    if (!is_given(plan, "m", "--mmap-pages"))
        VECTOR_PUSH(words, xprintf("--mmap-pages=%zuK", plan->sampling.ring_size / KIB));
    if (!is_given(plan, "z", "--compression-level") && perf_program_can_compress())
        VECTOR_PUSH(words, "--compression-level=1");
}

static void add_pids(const struct process_scope *scope, word_list *words)
{
    AUTO_VECTOR pid_list pids = process_scope_list(scope);
    char *list = NULL;

    VECTOR_FOREACH (pid, &pids) {
        AUTO_FREE char *before = list;

        list = xprintf("%s%s%d", before ?: "--pid=", before ? "," : "", *pid);
    }
    VECTOR_PUSH(words, list);
}

word_list record_plan_perf_words(const struct record_plan *plan, const char *raw)
{
    const char *cgroup = plan->sampling.scope.cgroup;
    word_list words = {};

    VECTOR_PUSH(&words, "perf");
    VECTOR_PUSH(&words, "record");
    /* perf 6.1 dies when it looks for the line of a sample in a BPF program, such as a probe's. */
    VECTOR_PUSH(&words, "--no-bpf-event");
    if (!is_given(plan, "g", "--call-graph"))
        ask_for_stacks(plan, &words);
    if (!is_given(plan, "k", "--clockid"))
        VECTOR_PUSH(&words, "--clockid=mono");
    if (plan->by_pid || !plan->has_other_target)
        add_pids(&plan->sampling.scope, &words);
    VECTOR_PUSH(&words, xprintf("--output=%s", raw));
    VECTOR_FOREACH (word, &plan->given)
        VECTOR_PUSH(&words, *word);
    /* perf wants the events first, and the cgroup by its name. */
    if (cgroup) {
        if (!is_given(plan, "", "--event"))
            VECTOR_PUSH(&words, "--event=cpu-clock");
        VECTOR_PUSH(&words, "--all-cpus");
        VECTOR_PUSH(&words, xprintf("--cgroup=%s", cgroup_name(cgroup)));
    }
    return words;
}
