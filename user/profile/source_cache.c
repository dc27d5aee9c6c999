#include "profile/source_cache.h"

#include "base/hash.h"
#include "runtimes/sources.h"

struct cached_sources {
    struct symbol *symbol; /* a reference */
    struct source_table table;
    UT_hash_handle hh;
};

void source_cache_free(struct source_cache *cache)
{
    HASH_FREE(cache->tables, cached, {
        symbol_unref(cached->symbol);
        source_table_free(&cached->table);
    });
}

const struct source_table *source_cache_find(struct source_cache *cache, const struct range *code)
{
    static const struct source_table empty;
    struct cached_sources *cached;

    if (!code->symbol->details_size)
        return &empty;
    HASH_FIND_PTR(cache->tables, &code->symbol, cached);
    if (!cached) {
        cached = NEW(struct cached_sources);
        cached->symbol = symbol_ref(code->symbol);
        /* An interpreted method has two ranges: its key, and its bytecode. */
        sources_decode(&(struct range){.symbol = code->symbol, .size = UINT32_MAX}, &cached->table);
        HASH_ADD_PTR(cache->tables, symbol, cached);
    }
    return &cached->table;
}
