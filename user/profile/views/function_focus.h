/* The callers, the callees and the source lines of the functions that have a name. */
#pragma once

#include "profile/views/rows.h"

struct function_focus {
    struct sample_view view;
    struct summary *summary; /* which has the totals, and must see each sample first */
    const char *wanted;
    struct node functions; /* each with its tables, and each of those with its rows */
};

/* It takes all that have `wanted` in their names, in any case. */
struct function_focus function_focus_new(struct summary *summary, const char *wanted);
void function_focus_free(struct function_focus *focus);
/* Logs a failure if no function has matched. */
int function_focus_check(struct function_focus *focus);
/* If some are called just so, and do not merely have the text in their names, only those. */
void function_focus_print(struct function_focus *focus, size_t limit, FILE *out);
json_t *function_focus_describe(struct function_focus *focus, size_t limit);
