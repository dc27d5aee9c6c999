/* A source map (ECMA-426): which place in which source each piece of a generated script is from. */
#pragma once

#include "base/buffer.h"

#define SOURCE_MAP_SIZE_MAX (128 * MIB)
#define SOURCE_MAP_FILES_MAX 65536
#define SOURCE_MAP_SEGMENTS_MAX (16 * MIB)

struct source_place {
    const char *file;
    uint32_t line, column; /* from 1 */
};

/* Zero is the empty map. */
struct source_map {
    VECTOR(char *) files;
    VECTOR(struct source_map_segment) segments;
};

void source_map_free(struct source_map *map);
/*
 * Fills an empty map. Relative names are taken from `directory`, which ends in a slash. Returns
 * what is wrong with the text, or NULL.
 */
const char *source_map_parse(struct cursor text, const char *directory, struct source_map *map);
/* False if the map has no source for this place. */
bool source_map_find(const struct source_map *map, uint32_t line, uint32_t column,
                     struct source_place *ret);
