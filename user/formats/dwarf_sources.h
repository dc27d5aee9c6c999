/*
 * Source lines and inlined functions as DWARF 4, which addr2line reads for perf. libdw cannot write
 * it.
 */
#pragma once

#include "symbols/source_table.h"

struct dwarf_sections {
    struct buffer *info, *abbreviations, *lines;
};

/* Fills the sections for code that lies below `end`. */
void dwarf_sources_encode(const struct table *code, uint64_t end, source_decoder *decode,
                          const struct dwarf_sections *out);
