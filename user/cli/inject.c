#include "profile/inject.h"

#include <sys/stat.h>

#include "cli/process_code.h"
#include "cli/verb.h"

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"input", required_argument, NULL, 'i'},
                                            {"output", required_argument, NULL, 'o'},
                                            {"split", no_argument, NULL, 's'},
                                            {"jitdump", no_argument, NULL, 'j'},
                                            {}};
    struct inject_options job = {.find_journal = process_code_sync_journal};
    struct stat in, out;

    for (int found; (found = verb_option(argc, argv, "i:o:", options)) != -1;) {
        if (found == 'i' || found == 'o')
            *(found == 'i' ? &job.input_name : &job.output) = optarg;
        job.split |= found == 's';
        job.jitdump |= found == 'j';
    }
    job.input_name = verb_input(argc, argv, job.input_name);
    verb_no_more(argc, argv);
    if (!job.output)
        exit_usage("-o is missing; usage: jitsym inject %s", inject_verb.arguments);

    AUTO_CLOSE int input = job.input = verb_open_recording(job.input_name);

    if (input < 0)
        return EXIT_FAILURE;
    if (fstat(input, &in) == 0 && stat(job.output, &out) == 0 && in.st_dev == out.st_dev &&
        in.st_ino == out.st_ino)
        exit_usage("%s is the input, which is never changed; give another -o", job.output);
    return inject(&job) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct verb inject_verb = {
    "inject",
    "[[-i] IN] -o OUT [--split] [--jitdump]",
    "Copy a recording, giving each JIT sample the name of its instant",
    "The names go into OUT" IMAGES_SUFFIX "/, which perf reads along with OUT.\n\n"
    "  -i IN      from perf record, made while jitsymd ran; - is standard input (perf.data)\n"
    "  -o OUT     - is standard output, with the images in jitsym" IMAGES_SUFFIX "/\n"
    "  --split    give each micro-op of a trace a name of its own\n"
    "  --jitdump  write jitdumps instead, and point OUT to them, for perf inject --jit\n",
    run,
};
