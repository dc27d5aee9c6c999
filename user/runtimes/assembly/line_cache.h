/* Finds and reads the files of lines of one process's assemblies, and keeps them for a while. */
#pragma once

#include "runtimes/assembly/line_file.h"
#include "target/target.h"

/* No two assemblies of a process may have the same, even if one is loaded after the other. */
struct assembly_key {
    uint64_t address, serial;
    uint8_t guid[MODULE_GUID_SIZE]; /* the module's; zero if no .mdb is to be looked for */
};

/* Zero is the empty one. */
struct line_cache {
    VECTOR(struct cached_lines *) entries;
    size_t bytes;
};

/* NULL if the assembly has not been looked at. If it has no lines, the format is LINES_NONE. */
const struct line_file *line_cache_find(const struct line_cache *cache,
                                        const struct assembly_key *key);
/*
 * Looks for the lines of the assembly that `source` reads: in it, and beside `path`, which is as
 * the target sees it, or "". NULL if that should be tried again. A file lasts until the cache is
 * cleared.
 */
const struct line_file *line_cache_load(struct line_cache *cache, const struct assembly_key *key,
                                        struct target *target, struct image_source *source,
                                        const char *path);
void line_cache_clear(struct line_cache *cache);
