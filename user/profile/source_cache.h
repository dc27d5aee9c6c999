/* The source tables of the code that a profile has samples in. Each is decoded once. */
#pragma once

#include "symbols/source_table.h"

/* Zero is the empty cache. */
struct source_cache {
    struct cached_sources *tables;
};

void source_cache_free(struct source_cache *cache);
/* It lasts as long as the cache. */
const struct source_table *source_cache_find(struct source_cache *cache, const struct range *code);
