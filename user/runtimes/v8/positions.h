/*
 * V8's tables of where each instruction comes from, as they are kept in a symbol. A position is a
 * count of characters in a script, with the id of an inlined call. The DETAIL_DEBUG_DATA is:
 *
 * - a number of flags, and a block that holds V8's table of positions;
 * - for Sparkplug, whose positions are of bytecodes: a block that holds V8's table of how much code
 *   each bytecode has, and a block with the length of each bytecode;
 * - for other code, a block of InliningPositions;
 * - by rising key, the code's own function and those that are inlined: its key, its name, its file,
 *   and its lines.
 *
 * The lines are numbers: the script's length; the position, line and column at which the function
 * starts; its length; and in a block, the distances to the starts of its further lines.
 */
#pragma once

#include "symbols/source_table.h"

enum v8_debug_flags {
    V8_DEBUG_SPARKPLUG = 1,
    V8_DEBUG_PLAIN_OFFSETS = 2, /* from V8 14 they have two bits of flags, and no sign */
    V8_DEBUG_BYTECODE = 4,      /* of an interpreted function, which has no calls inlined */
};

/* An interpreted function's position 0 is an unknown one, and 1 is its entry. */
#define V8_FIRST_BYTECODE 2

struct InliningPosition {
    uint64_t position;           /* of the call */
    int32_t inlined_function_id; /* among the code's literals; -1 for the code's own function */
    uint32_t padding;
};

static inline uint32_t v8_function_key(const struct InliningPosition *call)
{
    return call->inlined_function_id + 1U;
}

void v8_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                          struct source_table *table);
