/*
 * Before Linux 7, perf looks for inlined functions only in the stacks that it unwinds itself. So in
 * the call chains of an injected recording each inlined function has a frame of its own, at a
 * stand-in: a place in the image that has the function's name, no code, and a byte for each line.
 */
#pragma once

#include "symbols/source_table.h"

#define STAND_IN_SIZE 256

/* Those of one image. Zero is the empty set. */
struct stand_ins {
    struct stand_in *by_function;
    struct placed_scope *by_scope;
};

void stand_ins_free(struct stand_ins *set);
/*
 * The offset in the image that stands for a scope, which must outlive the set. A new stand-in is
 * put at `*end`, which moves on.
 */
uint64_t stand_ins_place(struct stand_ins *set, const struct source_scope *scope, uint64_t *end);
/* Adds them to the image's places, with the lines that they have by now. */
void stand_ins_add_places(const struct stand_ins *set, struct table *places);
