/* jitsym: the command line. */
#include "base/text.h"
#include "cli/client.h"
#include "cli/process_code.h"
#include "cli/verb.h"

static const struct verb *const verbs[] = {
    &status_verb, &sync_verb,   &symbols_verb, &lookup_verb, &doctor_verb, &top_verb,
    &record_verb, &inject_verb, &report_verb,  &export_verb, &prune_verb,
};

static void show_help(void)
{
    puts("Usage: jitsym [OPTION]... COMMAND [ARGUMENT]...\n"
         "Names JIT-compiled code, with what jitsymd has seen.\n");
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        printf("  %-9s %s\n", verbs[i]->name, verbs[i]->summary);
    puts("\n  --run-dir DIR    as given to jitsymd (" RUN_DIRECTORY ")\n"
         "  --state-dir DIR  where the journal is (the daemon's, or else " STATE_DIRECTORY ")\n"
         "  --version        show the version\n\n"
         "jitsym help COMMAND tells more.");
}

static const struct verb *find_verb(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
        if (text_equal(verbs[i]->name, name))
            return verbs[i];
    exit_usage("unknown command %s; see jitsym --help", name);
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"run-dir", required_argument, NULL, 'r'},
        {"state-dir", required_argument, NULL, 's'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {},
    };

    opterr = 0;
    for (int found; (found = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        switch (found) {
        case 'r':
            client_run_directory = optarg;
            break;
        case 's':
            process_code_directory = optarg;
            break;
        case 'h':
            show_help();
            return EXIT_SUCCESS;
        case 'v':
            puts("jitsym " JITSYM_VERSION);
            return EXIT_SUCCESS;
        default:
            exit_bad_option(found, argv, "jitsym");
        }
    }
    if (optind == argc)
        exit_usage("a command is missing; see jitsym --help");
    if (!text_equal(argv[optind], "help"))
        return verb_run(find_verb(argv[optind]), argc - optind, argv + optind);
    if (argv[optind + 1])
        return verb_run(find_verb(argv[optind + 1]), 2,
                        (char *[]){argv[optind + 1], "--help", NULL});
    show_help();
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = run(argc, argv);

    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_message("cannot write to standard output: %m");
        return EXIT_FAILURE;
    }
    return status;
}
