#include "profile/views/task_tables.h"

#include "base/hash.h"
#include "base/text.h"

/* With two sides, whose ids have nothing to do with each other, a row is for all of one name. */
struct task_row {
    uint32_t pid, tid;
    char *name;    /* its latest */
    char *process; /* a thread's */
    char *container;
    const char *runtime; /* the first whose code it has run, or NULL */
    struct amount amounts[SIDES];
    UT_hash_handle hh;
    char key[];
};

static const struct {
    const char *title, *key;
} kinds[TASK_TABLES] = {
    [TABLE_CONTAINERS] = {"Containers", "containers"},
    [TABLE_PROCESSES] = {"Processes", "processes"},
    [TABLE_THREADS] = {"Threads", "threads"},
};

static void update(char **text, const char *latest)
{
    if (*text && text_equal(*text, latest))
        return;
    free(*text);
    *text = xstrdup(latest);
}

static const char *first_runtime(const struct sample *sample)
{
    VECTOR_FOREACH (frame, &sample->frames)
        if (frame->code.symbol && frame->runtime[0])
            return frame->runtime;
    return NULL;
}

static void add_to(struct task_tables *tables, enum task_table_kind kind, const struct task *task,
                   const struct sample *sample)
{
    bool by_name = tables->summary->has_before || !task->serial;
    const void *key = by_name ? (const void *)task->name : &task->serial;
    size_t size = by_name ? strlen(task->name) : sizeof(task->serial);
    struct task_row *row;

    HASH_FIND(hh, tables->rows[kind], key, size, row);
    if (!row) {
        row = must_have(calloc(1, sizeof(*row) + size));
        row->pid = sample->pid;
        row->tid = sample->tid;
        memcpy(row->key, key, size);
        HASH_ADD(hh, tables->rows[kind], key, size, row);
    }
    update(&row->name, task->name);
    update(&row->process, sample->process->name);
    update(&row->container, sample->process->container);
    row->runtime = row->runtime ?: first_runtime(sample);
    amount_add(&row->amounts[tables->summary->side], sample->weight);
}

static int add(struct sample_view *view, const struct sample *sample)
{
    struct task_tables *tables = CONTAINER_OF(view, struct task_tables, view);
    const char *container = sample->process->container;

    add_to(tables, TABLE_CONTAINERS,
           &(struct task){.name = container[0] ? container : NO_CONTAINER}, sample);
    add_to(tables, TABLE_PROCESSES, sample->process, sample);
    add_to(tables, TABLE_THREADS, sample->thread, sample);
    return 0;
}

struct task_tables task_tables_new(const struct summary *summary)
{
    return (struct task_tables){{add, .needs_names = true}, summary};
}

void task_tables_free(struct task_tables *tables)
{
    for (size_t i = 0; i < TASK_TABLES; i++)
        HASH_FREE(tables->rows[i], row, {
            free(row->name);
            free(row->process);
            free(row->container);
        });
}

static const struct task_row *sorted(struct task_tables *tables, enum task_table_kind kind)
{
#define COMPARE_ROWS(a, b) rows_compare(tables->summary, (a)->amounts, (b)->amounts)
    HASH_SORT(tables->rows[kind], COMPARE_ROWS);
    return tables->rows[kind];
}

static void print_row(const struct task_tables *tables, enum task_table_kind kind,
                      const struct task_row *row, FILE *out)
{
    bool has_ids = !tables->summary->has_before;

    rows_print_shares(tables->summary, row->amounts, NULL, out);
    if (has_ids && kind != TABLE_CONTAINERS)
        fprintf(out, "  %7u", kind == TABLE_THREADS ? row->tid : row->pid);
    fprintf(out, "  %s", row->name);
    if (has_ids && kind == TABLE_THREADS && HASH_COUNT(tables->rows[TABLE_PROCESSES]) > 1)
        fprintf(out, "  (of %s %u)", row->process, row->pid);
    if (has_ids && kind == TABLE_PROCESSES && row->container[0])
        fprintf(out, "  (in %s)", row->container);
    fputc('\n', out);
}

void task_tables_print(struct task_tables *tables, size_t limit, FILE *out)
{
    for (enum task_table_kind kind = 0; kind < TASK_TABLES; kind++) {
        size_t count = HASH_COUNT(tables->rows[kind]), shown = 0;

        if (count < 2)
            continue;

        AUTO_FREE char *title = count > limit ? xprintf("%s (of %zu)", kinds[kind].title, count)
                                              : xstrdup(kinds[kind].title);

        rows_print_heading(tables->summary, "   share", title, out);
        for (const struct task_row *row = sorted(tables, kind); row && shown++ < limit;
             row = row->hh.next)
            print_row(tables, kind, row, out);
    }
}

static json_t *describe_row(const struct task_tables *tables, enum task_table_kind kind,
                            const struct task_row *row)
{
    json_t *object =
        json_pack("{ss ss}", "name", row->name, "runtime", row->runtime ?: RUNTIME_NATIVE);
    bool has_ids = !tables->summary->has_before;

    if (has_ids && kind != TABLE_CONTAINERS)
        json_object_set_new(object, "pid", json_integer(row->pid));
    if (has_ids && kind == TABLE_THREADS)
        json_object_set_new(object, "tid", json_integer(row->tid));
    if (has_ids || kind == TABLE_CONTAINERS)
        json_object_set_new(object, "container",
                            row->container[0] ? json_string(row->container) : json_null());
    json_object_update_new(object, rows_describe_amounts(tables->summary, row->amounts));
    return object;
}

void task_tables_describe(struct task_tables *tables, size_t limit, json_t *object)
{
    for (enum task_table_kind kind = 0; kind < TASK_TABLES; kind++) {
        json_t *list = json_array();

        for (const struct task_row *row = sorted(tables, kind);
             row && json_array_size(list) < limit; row = row->hh.next)
            json_array_append_new(list, describe_row(tables, kind, row));
        json_object_set_new(object, kinds[kind].key, list);
    }
}
