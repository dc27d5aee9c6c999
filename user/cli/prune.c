#include "base/text.h"
#include "cli/verb.h"
#include "formats/image.h"
#include "profile/pruning.h"

static int run(int argc, char **argv)
{
    static const struct option options[] = {
        {"input", required_argument, NULL, 'i'}, {"dry-run", no_argument, NULL, 'n'}, {}};
    const char *input = NULL;
    bool only_lists = false;

    for (int found; (found = verb_option(argc, argv, "i:n", options)) != -1;) {
        input = found == 'i' ? optarg : input;
        only_lists |= found == 'n';
    }
    input = verb_input(argc, argv, input);
    verb_no_more(argc, argv);

    /* The directory itself will do, also with the slash that a shell's completion adds. */
    size_t length = strlen(input), suffix = strlen(IMAGES_SUFFIX);

    while (length && input[length - 1] == '/')
        length--;
    if (length >= suffix && text_after(input + length - suffix, IMAGES_SUFFIX))
        length -= suffix;

    AUTO_FREE char *directory = xprintf("%.*s" IMAGES_SUFFIX, (int)length, input);

    return prune_images(directory, only_lists, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb prune_verb = {
    "prune",
    "[--dry-run] [[-i] FILE]",
    "Remove from FILE" IMAGES_SUFFIX " what no recording beside it needs",
    "It reads each recording in the directory of FILE (perf.data), whatever its name, and lists\n"
    "the files that it removes. One that has been moved elsewhere or compressed does not count.\n\n"
    "  --dry-run  only list them\n",
    run,
};
