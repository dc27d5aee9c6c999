/* Tells whether a sample is of a runtime's interpreter, compiler or garbage collector. */
#pragma once

#include "profile/sample.h"
#include "runtimes/runtime.h"

/* Remembers what it has found of each name. Zero is empty. */
struct chore_finder {
    struct known_name *functions, *threads;
};

void chore_finder_free(struct chore_finder *finder);
/* CHORES if it is of none. */
enum chore chore_finder_classify(struct chore_finder *finder, const struct sample *sample);
