#include "cli/status.h"

#include "base/buffer.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/verb.h"

static void print_remark(const char *indent, const json_t *object, const char *key,
                         const char *label)
{
    if (text_of(object, key)[0])
        printf("%s%s%s: %s\n", indent, text_of(object, "runtime"), label, text_of(object, key));
}

void status_print_remarks(const json_t *process, const char *indent)
{
    const json_t *map = json_object_get(process, "map"), *use;
    size_t i;

    json_array_foreach (json_object_get(process, "runtimes"), i, use) {
        print_remark(indent, use, "reason", " is not supported");
        print_remark(indent, use, "polled", " is polled");
        print_remark(indent, use, "incomplete", " names are incomplete");
        print_remark(indent, use, "note", "");
        print_remark(indent, use, "advice", "");
    }
    print_remark(indent, map, "error", "cannot write its map");
    if (text_equal(text_of(map, "state"), "yielded"))
        printf("%sanother program is writing %s\n", indent, text_of(map, "path"));
}

static void print_process(const json_t *process)
{
    const json_t *map = json_object_get(process, "map"), *use;
    AUTO_BUFFER struct buffer names = {};
    size_t i;

    json_array_foreach (json_object_get(process, "runtimes"), i, use) {
        buffer_add_text(&names, i ? "," : "");
        buffer_add_text(&names, text_of(use, "runtime"));
    }
    buffer_add(&names, "", 1);
    printf("%7lld  %-15s  %-11s  %8lld  %8lld  %7lld  %s\n", number_of(process, "pid"),
           text_of(process, "command"), names.data, number_of(process, "symbols"),
           number_of(process, "events"), number_of(process, "dropped"),
           text_equal(text_of(map, "state"), "written") ? text_of(map, "path") : "-");
    if (text_of(process, "container")[0])
        printf("         in container %.12s\n", text_of(process, "container"));
    status_print_remarks(process, "         ");
}

static void print_status(const json_t *status)
{
    const json_t *processes = json_object_get(status, "processes");
    const json_t *unnamed = json_object_get(status, "unnamed");
    const json_t *files = json_object_get(status, "files"), *item;
    size_t i;

    printf("jitsymd %s, pid %lld, attaching by %s: %lld events, %lld dropped\n",
           text_of(status, "version"), number_of(status, "pid"), text_of(status, "attach"),
           number_of(status, "events"), number_of(status, "dropped"));
    print_remark("", json_object_get(status, "journal"), "error", "cannot write the journal");
    if (json_array_size(processes))
        printf("\n%7s  %-15s  %-11s  %8s  %8s  %7s  %s\n", "PID", "COMMAND", "RUNTIME", "SYMBOLS",
               "EVENTS", "DROPPED", "MAP");
    else
        printf("\nNo process%s has a runtime loaded.\n", geteuid() ? " of yours" : "");
    json_array_foreach (processes, i, item)
        print_process(item);
    if (json_array_size(unnamed))
        printf("\n%7s  %-15s  %s\n", "PID", "COMMAND", "JIT CODE WITH NO NAMES");
    json_array_foreach (unnamed, i, item) {
        AUTO_FREE char *fallback = xprintf("see jitsym doctor %lld", number_of(item, "pid"));

        printf("%7lld  %-15s  %s\n", number_of(item, "pid"), text_of(item, "command"),
               text_of(item, "advice")[0] ? text_of(item, "advice") : fallback);
    }
    if (json_array_size(files))
        printf("\n%7s  %-15s  %-11s  %s\n", "PROBES", "VERSION", "RUNTIME", "FILE");
    json_array_foreach (files, i, item) {
        printf("%7lld  %-15s  %-11s  %s\n", number_of(item, "probes"),
               text_of(item, "version")[0] ? text_of(item, "version") : "-",
               text_of(item, "runtime"), text_of(item, "file"));
        print_remark("         ", item, "reason", " is not supported");
        print_remark("         ", item, "error", "");
    }
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'}, {}};
    AUTO(json_decref) json_t *status = NULL;
    bool json = false;

    while (verb_option(argc, argv, "", options) != -1)
        json = true;
    verb_no_more(argc, argv);
    if (client_status(&status) < 0)
        return EXIT_FAILURE;
    if (json) {
        json_dumpf(status, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        print_status(status);
    }
    return EXIT_SUCCESS;
}

const struct verb status_verb = {
    "status",
    "[--json]",
    "Show the processes and files that the daemon serves",
    "Exits with 0 once the daemon is ready. Users other than root see their own processes.\n\n"
    "  --json  print one JSON object\n",
    run,
};
