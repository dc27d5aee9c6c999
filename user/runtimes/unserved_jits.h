/* JITs that jitsymd has no runtime for, as far as a file's name tells, and what helps with each. */
#pragma once

#include "target/target.h"

/* Starts as zero. */
struct unserved_jit_search {
    const char *advice; /* a sentence for the user, or NULL if no file was any of them */
    size_t rank;
};

/* Takes one more of a process's files. A language's own JIT counts before a library's. */
void unserved_jit_consider(struct unserved_jit_search *search, const char *path);
/* The advice for a process with these mappings. */
const char *unserved_jit_advice_among(const mapping_list *mappings);
