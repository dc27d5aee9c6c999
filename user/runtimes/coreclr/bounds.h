/*
 * A method's "bounds": the runtime's packed table from offsets in machine code to offsets in IL.
 * The JIT and ReadyToRun images use the same format. The bytes are untrusted.
 */
#pragma once

#include "symbols/symbol_detail.h"

enum prolog_use {
    PROLOG_AT_ZERO, /* as the runtime's stack traces have it */
    PROLOG_LEFT_OUT,
};

/*
 * Appends the stretches of a method's code that have an IL offset; none if `bounds` is damaged.
 * `version` is the runtime's major version. The caller owns `spans`.
 */
void bounds_decode(struct cursor bounds, unsigned version, uint32_t code_size,
                   enum prolog_use prolog, span_list *spans);
