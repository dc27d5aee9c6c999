/*
 * Which function each part of a trace is from, for a trace that goes through calls or returns. Its
 * DETAIL_DEBUG_DATA is:
 *
 * - a block with the name and the file of each function, of which the first is the symbol's own;
 * - a block of scopes: the number of the one that calls it or 0, a function's index, and a line;
 * - spans: the offset, the size and the number of a scope.
 */
#pragma once

#include "symbols/source_table.h"

void cpython_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table);
