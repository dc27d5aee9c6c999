#include "cli/verb.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/quantity.h"
#include "base/scratch.h"
#include "base/text.h"

static const struct verb *verb; /* the one that is running */

int verb_run(const struct verb *chosen, int argc, char **argv)
{
    verb = chosen;
    optind = 0;
    return verb->run(argc, argv);
}

void verb_help(void)
{
    printf("Usage: jitsym %s %s\n%s.\n\n%s", verb->name, verb->arguments, verb->summary,
           verb->help);
    exit(EXIT_SUCCESS);
}

int verb_option(int argc, char **argv, const char *letters, const struct option *options)
{
    AUTO_VECTOR VECTOR(struct option) all = {};
    AUTO_FREE char *all_letters = xprintf(":h%s", letters);
    AUTO_FREE char *command = xprintf("jitsym %s", verb->name);

    for (; options && options->name; options++)
        VECTOR_PUSH(&all, *options);
    VECTOR_PUSH(&all, (struct option){"help", no_argument, NULL, 'h'});
    VECTOR_PUSH(&all, (struct option){});

    int found = getopt_long(argc, argv, all_letters, all.items, NULL);

    if (found == '?' || found == ':')
        exit_bad_option(found, argv, command);
    if (found == 'h')
        verb_help();
    return found;
}

pid_t verb_pid(int argc, char **argv)
{
    pid_t pid;

    if (optind == argc)
        exit_usage("a pid is missing; usage: jitsym %s %s", verb->name, verb->arguments);
    if (parse_pid(argv[optind], &pid) < 0)
        exit_usage("%s is not a process id; jitsym status lists them", argv[optind]);
    optind++;
    return pid;
}

uint64_t verb_duration(const char *option)
{
    struct reason expected;
    uint64_t duration;

    if (parse_duration(optarg, &duration, &expected) < 0)
        exit_usage("%s %s: expected %s", option, optarg, expected.text);
    return duration;
}

const char *verb_input(int argc, char **argv, const char *given)
{
    return given ?: optind < argc ? argv[optind++] : "perf.data";
}

void verb_no_more(int argc, char **argv)
{
    if (optind < argc)
        exit_usage("unexpected argument %s; usage: jitsym %s %s", argv[optind], verb->name,
                   verb->arguments);
}

/* A pipe is read to its end first, since the journal is complete only once the recording is. */
int verb_open_recording(const char *path)
{
    AUTO_CLOSE int fd =
        text_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return log_error(last_error(), "cannot open %s: %m", path);
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))
        return TAKE_FD(fd);

    AUTO_CLOSE int spool = open_scratch_file();
    int r = spool < 0 ? spool : copy_to_end(fd, spool);

    if (r < 0)
        return log_error(r, "cannot keep %s in a temporary file: %m; set TMPDIR", path);
    return TAKE_FD(spool);
}
