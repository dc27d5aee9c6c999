#include "cli/verb.h"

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

void verb_no_more(int argc, char **argv)
{
    if (optind < argc)
        exit_usage("unexpected argument %s; usage: jitsym %s %s", argv[optind], verb->name,
                   verb->arguments);
}
