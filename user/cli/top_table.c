#include "cli/top_table.h"

#define PERCENT 100.0

const char *const top_headings[HOT_COLUMNS] = {"PROCESS", "CONTAINER", "RUNTIME", "TIER",
                                               "FUNCTION"};

struct top_layout top_layout_of(const hot_row_list *rows, bool narrow)
{
    static const int narrow_widths[HOT_COLUMNS] = {8, 9, 7, 8, INT_MAX};
    struct top_layout layout = {};
    int at = sizeof(TOP_NUMBERS_HEADING);

    for (size_t i = 0; i < HOT_COLUMNS; i++) {
        int width = i == HOT_FUNCTION;

        VECTOR_FOREACH (row, rows)
            width = MAX(width, (int)strlen((*row)->texts[i]));
        width = width ? MAX(width, (int)strlen(top_headings[i])) : 0;
        layout.widths[i] = narrow ? MIN(width, narrow_widths[i]) : width;
        layout.starts[i] = at;
        at += width ? layout.widths[i] + 1 : 0;
    }
    return layout;
}

char *top_describe(const struct top_table *table)
{
    AUTO_FREE char *loss = xprintf(", %lu lost", table->lost);

    return xprintf("%.0f%% of a core in %lu samples%s",
                   PERCENT * (double)table->list.samples / table->full, table->list.samples,
                   table->lost ? loss : "");
}

char *top_numbers(const struct top_table *table, const struct hot_row *row)
{
    return xprintf("%6.1f %7u", PERCENT * (double)row->samples / table->full, row->pid);
}

static void print_line(const struct top_layout *layout, const char *numbers,
                       const char *const *texts, FILE *out)
{
    fputs(numbers, out);
    for (size_t i = 0; i < HOT_FUNCTION; i++)
        if (layout->widths[i])
            fprintf(out, " %-*s", layout->widths[i], texts[i][0] ? texts[i] : "-");
    fprintf(out, " %s\n", texts[HOT_FUNCTION]);
}

void top_print(const struct top_table *table, size_t limit, FILE *out)
{
    AUTO_VECTOR hot_row_list rows = hot_list_rows(&table->list, ORDER_SAMPLES, "");
    AUTO_FREE char *description = top_describe(table);

    rows.count = MIN(rows.count, limit);

    const struct top_layout layout = top_layout_of(&rows, false);

    fprintf(out, "%s\n", description);
    print_line(&layout, TOP_NUMBERS_HEADING, top_headings, out);
    VECTOR_FOREACH (row, &rows) {
        AUTO_FREE char *numbers = top_numbers(table, *row);

        print_line(&layout, numbers, (*row)->texts, out);
    }
}
