/*
 * The JVM's tables of where each instruction comes from, as they are kept in a symbol. A PcDesc
 * gives an offset in the code a scope, and a scope is a method, a bytecode index (bci) and the
 * scope that it is inlined into. The DETAIL_DEBUG_DATA is a number of flags, and then:
 *
 * - for an interpreted method, its source;
 * - for a compiled one, a block of PcDescs, a block of scopes, and by rising index each method that
 *   those refer to: its index, its name and its source.
 *
 * A source is the text of a file, and a block that holds the JVM's table of lines.
 */
#pragma once

#include "symbols/source_table.h"

enum hotspot_debug_flags {
    DEBUG_SKIPS_ZERO = 1,       /* from JDK 20 each byte of a number is stored plus one */
    DEBUG_ALL_INSTRUCTIONS = 2, /* as with DebugNonSafepoints; otherwise only calls and polls */
};

/* It is the same in all releases. */
struct PcDesc {
    int32_t _pc_offset;
    uint32_t _scope_decode_offset; /* 0 if it has no scope */
    int32_t _obj_decode_offset, _flags;
};

struct hotspot_scope {
    uint32_t caller; /* its offset among the scopes, which is lower; or 0 */
    uint32_t method; /* from 1 */
    int32_t bci;     /* negative at a method's entry */
};

/* False if it is damaged. */
bool hotspot_scope_at(struct cursor scopes, uint32_t offset, unsigned flags,
                      struct hotspot_scope *ret);
/* How many bytes the table of lines that begins here has; 0 if it has no end. */
size_t hotspot_lines_size(struct cursor lines, unsigned flags);
void hotspot_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table);
