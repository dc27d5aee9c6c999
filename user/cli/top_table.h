/* The lines of `jitsym top`, for a terminal and for a file. */
#pragma once

#include "profile/views/hot_list.h"

/* One interval's result. */
struct top_table {
    struct hot_list list;
    double full;   /* how many samples one busy core would have given */
    uint64_t lost; /* since the start */
};

/* Where each text begins, and how wide it may be. A column that would be empty has no width. */
struct top_layout {
    int starts[HOT_COLUMNS], widths[HOT_COLUMNS];
};

extern const char *const top_headings[HOT_COLUMNS];
#define TOP_NUMBERS_HEADING "  CPU%     PID"

/* With `narrow`, the columns before the function's are kept short. */
struct top_layout top_layout_of(const hot_row_list *rows, bool narrow);
/* The caller frees these two. */
char *top_describe(const struct top_table *table);
char *top_numbers(const struct top_table *table, const struct hot_row *row);
void top_print(const struct top_table *table, size_t limit, FILE *out);
