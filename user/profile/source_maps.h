/* Finds the source maps of sampled scripts, on the machine that makes the report. */
#pragma once

#include "formats/source_map.h"
#include "symbols/frame.h"
#include "symbols/source_table.h"

/* Zero is the empty set. */
struct source_maps {
    struct mapped_script *scripts;
    struct mapped_title *titles;
};

void source_maps_free(struct source_maps *maps);
/*
 * If the scope's script has a map, gives its frame the source's file and line, and a title that has
 * them too. Neither file may have changed since `recorded`, a CLOCK_REALTIME time.
 */
void source_maps_apply(struct source_maps *maps, uint64_t recorded,
                       const struct source_scope *scope, struct frame *frame);
