/* Counts how many stacks were unwound whole, and how many JIT samples got a name. */
#pragma once

#include "profile/address_space.h"
#include "profile/sample.h"

/* Samples whose leaf is in one runtime's code. */
struct runtime_tally {
    const char *runtime; /* NULL for the processes that the journal does not know */
    uint64_t samples, named, inferred;
};

/* Samples that have a frame in JIT code. */
struct naming_total {
    uint64_t named, unnamed; /* by whether any of those frames has a name */
};

/* A process that has samples in JIT code with no name. */
struct unnamed_process {
    uint32_t pid, serial;
    char *name;
    const char *advice; /* see unserved_jits.h; or NULL */
    bool needs_telling;
    uint64_t samples;
};

struct naming_tally {
    struct sample_view view;
    uint64_t stacks, cut_stacks, stacks_with_gaps;
    struct naming_total total;
    VECTOR(struct runtime_tally) runtimes;
    const struct address_spaces *spaces; /* the stream's, which its owner sets */
    VECTOR(struct unnamed_process) unnamed;
};

struct naming_tally naming_tally_new(void);
void naming_tally_free(struct naming_tally *tally);
void naming_tally_log(struct naming_tally *tally);
/* Its last lines alone: the processes that have no names, which it then takes as told. */
void naming_tally_log_unnamed(struct naming_tally *tally);
