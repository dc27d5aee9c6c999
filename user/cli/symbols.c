#include <fnmatch.h>
#include <inttypes.h>

#include "base/clock.h"
#include "cli/process_code.h"
#include "cli/verb.h"
#include "formats/control_protocol.h"
#include "symbols/symbol_detail.h"

static void set_if(json_t *object, const char *key, bool known, json_t *value)
{
    json_object_set_new(object, key, known ? json_incref(value) : json_null());
    json_decref(value);
}

static json_t *hexadecimal(uint64_t value)
{
    return json_sprintf("0x%" PRIx64, value);
}

static void add_spans(json_t *object, const struct range *range, enum detail_type type,
                      const char *key, const char *number_key, const char *text_key)
{
    struct cursor spans = symbol_detail_find(range->symbol, type);
    json_t *list = json_array();

    for (struct span span = {}; span_next(&spans, &span);) {
        json_t *item = json_pack("{so sI}", "start", hexadecimal(range->start + span.offset),
                                 "size", (json_int_t)span.size);

        if (number_key)
            json_object_set_new(item, number_key, json_integer((json_int_t)span.number));
        if (text_key && span.text[0])
            json_object_set_new(item, text_key, protocol_text(span.text));
        json_array_append_new(list, item);
    }
    if (json_array_size(list))
        json_object_set(object, key, list);
    json_decref(list);
}

static void add_attachments(json_t *object, const struct range *range)
{
    struct cursor facts = symbol_detail_find(range->symbol, DETAIL_FACTS);

    add_spans(object, range, DETAIL_LINES, "lines", "line", "file");
    add_spans(object, range, DETAIL_INLINES, "inlines", "depth", "name");
    add_spans(object, range, DETAIL_PARTS, "parts", "index", "name");
    add_spans(object, range, DETAIL_STUBS, "stubs", NULL, "name");
    add_spans(object, range, DETAIL_IL_OFFSETS, "il_offsets", "il_offset", NULL);
    if (facts.left)
        json_object_update_missing_new(object, json_loadb(facts.data, facts.left, 0, NULL));
}

static void print_json(const struct range *range)
{
    const struct symbol *symbol = range->symbol;
    const struct code_class *class = symbol->class;
    AUTO(json_decref)
    json_t *object =
        json_pack("{so sI ss ss ss ss}", "start", hexadecimal(range->start), "size",
                  (json_int_t)range->size, "name", symbol->name, "runtime", class->runtime, "kind",
                  code_kind_name(class->kind), "tier", class->tier);

    set_if(object, "method", symbol->method_id, hexadecimal(symbol->method_id));
    set_if(object, "file", symbol->file_length, json_string(symbol_file(symbol)));
    set_if(object, "line", symbol->line, json_integer(symbol->line));
    set_if(object, "column", symbol->column, json_integer(symbol->column));
    json_object_set_new(object, "time", json_integer((json_int_t)range->time));
    json_object_set_new(object, "rundown", json_boolean(range->flags & RECORD_RUNDOWN));
    json_object_set_new(object, "freed", json_boolean(range->flags & RECORD_FREED));
    add_attachments(object, range);
    json_dumpf(object, stdout, 0);
    putchar('\n');
}

static void print_text(const struct range *range)
{
    const struct code_class *class = range->symbol->class;

    printf("%12" PRIx64 " %7u  %-8s %-11s %-15s %s\n", range->start, range->size, class->runtime,
           code_kind_name(class->kind), class->tier[0] ? class->tier : "-", range->symbol->name);
}

static bool same_method(const struct symbol *a, const struct symbol *b)
{
    return a->method_id && a->method_id == b->method_id && a->class->runtime == b->class->runtime;
}

static int compare_versions(const void *a, const void *b)
{
    const struct range *x = a, *y = b;

    return COMPARE(x->symbol->method_id, y->symbol->method_id)
               ?: COMPARE(x->time, y->time) ?: COMPARE(x->start, y->start);
}

static void print_version(const struct range *range, const struct range *previous)
{
    const struct symbol *symbol = range->symbol;

    if (!previous || !same_method(previous->symbol, symbol))
        printf("%s\n", symbol->name);
    printf("  %12" PRIx64 " %7u  %-18s %s %" PRIu64 ".%06" PRIu64 "%s\n", range->start, range->size,
           symbol->class->tier[0] ? symbol->class->tier : "-",
           range->flags & RECORD_RUNDOWN ? "before" : "at", range->time / SECOND,
           range->time % SECOND / MICROSECOND, range->flags & RECORD_FREED ? ", freed since" : "");
}

static int list_versions(const struct table *table, const char *pattern, bool json)
{
    AUTO_FREE char *anywhere = xprintf("*%s*", pattern);
    AUTO_VECTOR VECTOR(struct range) versions = {};

    /* Names are full of brackets, which a pattern would take for classes of characters. */
    TABLE_FOREACH (range, table)
        if (strstr(range->symbol->name, pattern) || fnmatch(anywhere, range->symbol->name, 0) == 0)
            VECTOR_PUSH(&versions, *range);
    if (versions.count == 0)
        return log_error(-ENOENT, "no method's name has %s in it", pattern);
    VECTOR_SORT(&versions, compare_versions);
    VECTOR_FOREACH (range, &versions) {
        if (json)
            print_json(range);
        else
            print_version(range, range == versions.items ? NULL : range - 1);
    }
    return 0;
}

static int run(int argc, char **argv)
{
    static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                            {"method", required_argument, NULL, 'm'},
                                            {"at", required_argument, NULL, 'a'},
                                            {}};
    CLEANUP(table_free) struct table table = {};
    const char *pattern = NULL;
    struct moment at = {};
    bool json = false;

    for (int found; (found = verb_option(argc, argv, "", options)) != -1;) {
        if (found == 'm')
            pattern = optarg;
        else if (found == 'a')
            at = moment_of_option(optarg);
        else
            json = true;
    }

    pid_t pid = verb_pid(argc, argv);

    verb_no_more(argc, argv);
    if (process_code_load(pid, &at, &table) < 0)
        return EXIT_FAILURE;
    if (pattern)
        return list_versions(&table, pattern, json) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    TABLE_FOREACH (range, &table)
        if (!(range->flags & RECORD_FREED))
            (json ? print_json : print_text)(range);
    return EXIT_SUCCESS;
}

const struct verb symbols_verb = {
    "symbols",
    "PID [--at TIME] [--method PATTERN] [--json]",
    "List a process's JIT code: start, size, runtime, kind, tier and name",
    "  --method PATTERN  list each version of the methods whose names hold PATTERN, in which\n"
    "                    * and ? are wildcards, with when it appeared\n"
    "  --json            print one JSON object for each line\n" MOMENT_HELP,
    run,
};
