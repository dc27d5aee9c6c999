#include <inttypes.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/client.h"
#include "cli/process_code.h"
#include "cli/verb.h"
#include "runtimes/sources.h"
#include "symbols/symbol_detail.h"

#define SEPARATORS " \t\r\n,;\"'"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void print_text(const char *label, const char *text)
{
    char clean[SYMBOL_TEXT_MAX];

    text_clean(clean, sizeof(clean), text, strlen(text));
    printf("\t%s%s", label, clean);
}

static void print_line(const char *label, const struct source_scope *scope)
{
    if (scope && scope->file) {
        print_text(label, scope->file);
        printf(":%" PRIu32, scope->line);
    }
}

/* From the outermost in. */
static void print_inlined(const struct source_table *table, const struct source_scope *innermost)
{
    const struct source_scope *chain[SOURCE_DEPTH_MAX];

    SOURCE_SCOPE_FOREACH (scope, table, innermost)
        chain[scope->depth] = scope;
    for (size_t i = 0; innermost && i <= innermost->depth; i++) {
        if (chain[i]->function)
            print_text(i ? "inlined " : "in ", chain[i]->function);
        if (i)
            print_line("called at ", chain[i - 1]);
    }
}

static void print_details(const struct range *range, uint32_t offset)
{
    CLEANUP(source_table_free) struct source_table table;
    struct span span;

    sources_decode(range, &table);
    print_line("", source_table_find(&table, offset));
    if (span_find(range->symbol, DETAIL_IL_OFFSETS, offset, &span))
        printf("\tIL_%04" PRIx64, span.number);
    if (span_find(range->symbol, DETAIL_PARTS, offset, &span)) {
        print_text("", span.text);
        printf("#%" PRIu64, span.number);
    }
    print_inlined(&table, source_table_find(&table, offset));
}

static void print_name(const struct table *table, uint64_t address)
{
    const struct range *range = table_find(table, address);

    if (!range || range->flags & RECORD_FREED) {
        printf("0x%" PRIx64 "\t[unknown]\n", address);
        return;
    }
    printf("0x%" PRIx64 "\t%s+0x%" PRIx64, address, range->symbol->name, address - range->start);
    print_details(range, address - range->start);
    putchar('\n');
}

/* Answers each line before reading the next, for a program at the other end of a pipe. */
static int look_up_input(const struct table *table)
{
    AUTO_FREE char *line = NULL;
    int status = EXIT_SUCCESS;
    uint64_t address;

    for (size_t size, number = 1; getline(&line, &size, stdin) >= 0; number++) {
        char *rest = (char *)text_after(line, BYTE_ORDER_MARK) ?: line;

        for (const char *word; (word = strtok_r(rest, SEPARATORS, &rest));) {
            if (parse_number(word, 16, &address) == 0) {
                print_name(table, address);
            } else {
                log_message("line %zu: %s is not a hexadecimal address", number, word);
                status = EXIT_FAILURE;
            }
        }
        fflush(stdout);
    }
    return status;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"at", required_argument, NULL, 'a'}, {}};
    struct moment at = {};
    CLEANUP(table_free) struct table table = {};
    AUTO_VECTOR VECTOR(uint64_t) addresses = {};

    while (verb_option(argc, argv, "", options) != -1)
        at = moment_of_option(optarg);

    pid_t pid = verb_pid(argc, argv);

    for (; optind < argc; optind++)
        if (parse_number(argv[optind], 16, VECTOR_PUSH(&addresses, 0)) < 0)
            exit_usage("%s is not a hexadecimal address", argv[optind]);
    /* The daemon has debug data only while someone wants it. */
    if (!at.time && client_daemon_is_running())
        client_sync(&(pid_list){&pid, 1}, true, MINUTE);
    if (process_code_load(pid, &at, &table) < 0)
        return EXIT_FAILURE;
    VECTOR_FOREACH (address, &addresses)
        print_name(&table, *address);
    return addresses.count ? EXIT_SUCCESS : look_up_input(&table);
}

const struct verb lookup_verb = {
    "lookup",
    "PID [--at TIME] [ADDRESS]...",
    "Name hexadecimal addresses, from standard input if none is given",
    "Prints the address, a tab, and NAME+OFFSET or [unknown]. Where they are known, more tabs\n"
    "bring FILE:LINE, IL_OFFSET, MICRO-OP#INDEX and, from the outermost in, each function that\n"
    "is inlined there and the line of its call.\n\n" MOMENT_HELP,
    run,
};
