/*
 * What the runtimes' own machinery has cost: the time in interpreters, compilers and collectors,
 * hot functions that stayed in a lower tier, and functions that were compiled again and again.
 */
#pragma once

#include "profile/views/chores.h"
#include "profile/views/rows.h"

struct jit_findings {
    struct sample_view view;
    struct summary *summary; /* which has the totals, and must see each sample first */
    struct chore_finder finder;
    struct amount chores[CHORES][SIDES];

    /* These are of the side that is now. */
    struct node tiers;    /* by process, function and tier */
    struct node repeated; /* by function and tier, with compilations in place of samples */
};

struct jit_findings jit_findings_new(struct summary *summary);
void jit_findings_free(struct jit_findings *findings);
/* One process's, from compilations.h. It sorts them. */
void jit_findings_add_compilations(struct jit_findings *findings, record_list *loads);
void jit_findings_print(struct jit_findings *findings, size_t limit, FILE *out);
void jit_findings_describe(struct jit_findings *findings, size_t limit, json_t *object);
