/*
 * Takes a function's name apart: into what lasts from one run or release to the next, and the rest.
 */
#pragma once

#include "base/buffer.h"

struct function_key {
    /* Without lines, addresses, the numbers that compilers give out, and the install path. */
    char *lasting;
    char *path;    /* of its source, or NULL if the name has none */
    uint64_t line; /* 0 if the name has none, and so for the column */
    uint64_t column;
};

struct function_key function_key_make(const char *name);
void function_key_free(struct function_key *key);
