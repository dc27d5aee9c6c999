/* Where the time went by container, by process and by thread. */
#pragma once

#include "profile/views/rows.h"

enum task_table_kind {
    TABLE_CONTAINERS,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TASK_TABLES,
};

struct task_tables {
    struct sample_view view;
    const struct summary *summary; /* which has the totals, and says which side is being added */
    struct task_row *rows[TASK_TABLES];
};

struct task_tables task_tables_new(const struct summary *summary);
void task_tables_free(struct task_tables *tables);
/* Those that have more than one row. */
void task_tables_print(struct task_tables *tables, size_t limit, FILE *out);
void task_tables_describe(struct task_tables *tables, size_t limit, json_t *object);
