/* `jitsym report`: from one recording or two, injected or not, to the views that show them. */
#pragma once

#include "profile/playing.h"
#include "profile/views/function_focus.h"
#include "profile/views/jit_findings.h"
#include "profile/views/pprof_view.h"
#include "profile/views/task_tables.h"

struct report_request {
    struct report_input now, before; /* the second has no path unless it is to be compared */
    struct sample_choice choice;
    const char *function; /* to focus on, or NULL */
    bool wants_tables, wants_pprof;
};

struct report {
    struct summary summary;
    struct task_tables tasks;
    struct jit_findings findings;
    struct function_focus focus;
    struct pprof_view pprof; /* of the side that is now */
};

/* Logs a failure. The report is to be freed either way. */
int report_make(struct report *report, const struct report_request *request);
void report_free(struct report *report);
/* `limit` is on the rows of each table; 0 for what suits it. */
void report_print_text(struct report *report, size_t limit, FILE *out);
void report_print_json(struct report *report, size_t limit, FILE *out);
